"""Interpret a function's control-flow graph over abstract values, inlining all that it calls.

Python has no `goto`, so blocks are written in order, each under a test of a variable that names
the next one. LLVM turns these tests back into jumps.
"""

import contextlib
import inspect
import operator
import types
from typing import Any, NamedTuple

import numpy as np
from numba.core import ir

from ensemblemcmc.targets.autocompile import arrays, calls, frontend, indexing, objects, scalars
from ensemblemcmc.targets.autocompile.inputs import Inputs
from ensemblemcmc.targets.autocompile.merging import Merge, Variables
from ensemblemcmc.targets.autocompile.values import (
    BOOL,
    NONE,
    ONE,
    ZERO,
    Closure,
    Cursor,
    Density,
    Items,
    Known,
    Partial,
    Record,
    Scalar,
    Series,
    Unsupported,
    Value,
    describe,
    fixed,
    literal,
)
from ensemblemcmc.targets.autocompile.writer import UNKNOWN_LENGTH, Gap, Writer, size

RETURN = -1
STATEMENT_NS = 4
DEEPEST = 24
SYMBOLS = {function: symbol for symbol, function in scalars.OPERATORS.items()}
SYMBOLS[operator.matmul] = "@"


class Translator:
    """One translation: the source so far, the inputs found, and the user's line being read."""

    def __init__(self, eager: bool) -> None:
        self.w = Writer(eager)
        self.inputs = Inputs(self.w)
        self.location = ("<unknown>", 0)
        self._stack: list[types.CodeType] = []

    def call(self, callee: Value, args: list[Value], kwargs: dict[str, Value]) -> Value:
        match callee:
            case Partial(function=Known(object=thing)) if objects.family(thing):
                pass  # a frozen distribution is not callable
            case Partial():
                return self.call(callee.function, [*callee.args, *args], callee.kwargs | kwargs)
            case Density():
                given = [arrays.numeric(self.w, arg) for arg in (*args, *callee.args)]
                named = {k: arrays.numeric(self.w, v) for k, v in (callee.kwargs | kwargs).items()}
                result = self.call(Known(callee.log_density), given, named)
                return result if callee.is_log else self.call(Known(np.exp), [result], {})
            case Closure():
                return self._inline(callee.function, callee.cells, args, kwargs)
            case Known(object=thing):
                if rule := calls.rule_for(thing):
                    return calls.apply(self.w, rule, describe(callee), args, kwargs)
                if objects.family(thing):
                    return Partial(callee, tuple(args), kwargs)  # a frozen distribution
                if type(thing) is types.FunctionType and not objects.is_library(thing):
                    return self._inline(thing, (), args, kwargs)
                return self.call(objects.stand_in(self.inputs, thing), args, kwargs)
        raise Unsupported(f"calling {describe(callee)} is not compiled")

    def _inline(self, function: Any, cells: Any, args: Any, kwargs: Any) -> Value:
        code, caller = function.__code__, self.location
        if code in self._stack or len(self._stack) > DEEPEST:
            raise Unsupported("recursion is not compiled")
        self._stack.append(code)
        result = Frame(self, function, cells).run(objects.bind(self.inputs, function, args, kwargs))
        self._stack.pop()
        self.location = caller if self._stack else self.location
        return result


class Edge(NamedTuple):
    """A jump to a block that is not written yet."""

    variables: Variables
    gap: Gap


class Frame:
    """One call of one function."""

    def __init__(self, translator: Translator, function: Any, cells: tuple[Value, ...]) -> None:
        self.translator, self.w, self.inputs = translator, translator.w, translator.inputs
        self.function, self.cells = function, cells
        self.is_model = objects.is_model(function)
        try:
            self.graph = frontend.read(function.__code__)
        except frontend.UnsupportedLine as error:
            self._reach(error.line)
            raise
        self.next_block = self.w.name()
        self.edges: dict[int, list[Edge]] = {}
        self.variables: Variables = {}

    def run(self, parameters: list[Value]) -> Value:
        self.parameters = parameters
        is_generator = self.function.__code__.co_flags & inspect.CO_GENERATOR
        self.yielded = calls.empty_list(self.w) if is_generator else None
        self.edges[self.graph.order[0]] = [Edge({}, self.w.gap())]
        self._region(self.graph.order)
        if RETURN not in self.edges:
            raise Unsupported("the function always raises")
        result = self._arrive(RETURN)["result"]
        return calls.iterator(self.w, self.yielded) if self.yielded else result

    def _reach(self, line: int) -> None:
        if not self.is_model:
            self.translator.location = self.function.__code__.co_filename, line

    # Control flow

    def _region(self, labels: list[int]) -> None:
        for label in labels:
            if label in self.edges:
                (self._loop if label in self.graph.loops else self._block)(label)

    def _merge(self, label: int) -> tuple[Merge, list[Edge]]:
        edges = self.edges.pop(label)
        merge = Merge(self.w, edges[0].variables)
        for edge in edges[1:]:
            merge.admit(edge.variables)
        return merge, edges

    def _arrive(self, label: int) -> Variables:
        merge, edges = self._merge(label)
        for edge in edges:
            merge.connect(*edge)
        return merge.variables

    def _block(self, label: int) -> None:
        variables = self._arrive(label)
        guard = f"if {self.next_block} == {label}:"
        with self.w.block(guard) if self.edges else contextlib.nullcontext():
            self._statements(label, variables)

    def _loop(self, header: int) -> None:
        body = [label for label in self.graph.order if label in self.graph.loops[header] - {header}]
        steps = self.graph.blocks[header].find_exprs("iternext")
        cursors = [self.edges[header][0].variables[step.value.name] for step in steps]
        if cursors and cursors[0].series.unrolled:
            while header in self.edges:
                self._block(header)
                self._region(body)
        else:
            self._repeat(
                header, body, size((cursors[0].series.length,)) if cursors else UNKNOWN_LENGTH
            )

    def _repeat(self, header: int, body: list[int], trips: float) -> None:
        """Write a loop, again with wider variables until they hold what its body leaves in them."""
        w = self.w
        merge, entries = self._merge(header)
        waiting, costs, gap = self.edges, (w.python_ns, w.compiled_ns), w.gap()
        widened = True
        while widened:
            gap.lines.clear()
            w.python_ns, w.compiled_ns = costs
            self.edges = {}
            with w.filling(gap), w.block(f"while {self.next_block} == {header}:", trips):
                self._statements(header, merge.variables)
                self._region(body)
            returns = self.edges.pop(header, [])
            widened = sum(merge.admit(edge.variables) for edge in returns) > 0
        for edge in entries + returns:
            merge.connect(*edge)
        for label, edges in waiting.items():
            self.edges[label] = edges + self.edges.get(label, [])

    def _jump(self, label: int, variables: Variables | None = None) -> None:
        if variables is None:
            variables = {k: v for k, v in self.variables.items() if k in self.graph.live[label]}
        self.edges.setdefault(label, []).append(Edge(variables, self.w.gap()))
        self.w.emit(f"{self.next_block} = {label}")

    def _statements(self, label: int, variables: Variables) -> None:
        self.variables = dict(variables)
        block = self.graph.blocks[label]
        if isinstance(block.terminator, ir.Raise | ir.StaticRaise | ir.DynamicRaise):
            self.w.require("False")
            return
        for statement in block.body:
            self._reach(statement.loc.line)
            self.w.charge(python=STATEMENT_NS)
            self._statement(statement)

    def _statement(self, statement: Any) -> None:
        match statement:
            case ir.Assign(target=target, value=source):
                value = self._evaluate(source)
                if isinstance(value, Series) and value.once and not target.is_temp:
                    raise Unsupported("an iterator kept in a variable is not compiled")
                is_reused = target.name in self.graph.reused
                self.variables[target.name] = arrays.settle(self.w, value) if is_reused else value
            case ir.SetItem(target=target, index=key, value=value):
                indexing.assign(self.w, self[target], self[key], self[value])
            case ir.Jump():
                self._jump(statement.target)
            case ir.Return():
                self._jump(RETURN, {"result": self[statement.value]})
            case ir.Branch():
                test = arrays.truth(self.w, self[statement.cond])
                if test.constant:
                    self._jump(statement.truebr if test.example else statement.falsebr)
                    return
                with self.w.block(f"if {test.code}:"):
                    self._jump(statement.truebr)
                with self.w.block("else:"):
                    self._jump(statement.falsebr)
            case _:
                raise Unsupported("this statement is not compiled")

    # Expressions

    def __getitem__(self, variable: Any) -> Value:
        if variable.name not in self.variables:
            raise Unsupported(f"the variable {variable.unversioned_name} may be unbound")
        return self.variables[variable.name]

    def _evaluate(self, source: Any) -> Value:
        match source:
            case ir.Var():
                return self[source]
            case ir.Arg():
                return self.parameters[source.index]
            case ir.Global(value=frontend.GlobalName(name)) if self.is_model:
                return objects.model_global(self.function, name)
            case ir.Global(value=frontend.GlobalName(name)):
                return self.inputs.global_name(self.function, name)
            case ir.Const() | ir.Global():
                return objects.constant(source.value)
            case ir.FreeVar() if self.cells:
                return self.cells[source.index]
            case ir.FreeVar():
                cell = self.function.__closure__[source.index]
                return self.inputs.read(getattr, cell, "cell_contents")
            case ir.Yield() if self.yielded:
                return calls.append(self.w, self.yielded, self[source.value])
            case ir.Expr():
                return self._expression(source)
        raise Unsupported("this expression is not compiled")

    def _expression(self, e: Any) -> Value:
        w = self.w
        match e.op:
            case "binop" if e.fn in SYMBOLS:
                return objects.operate(w, SYMBOLS[e.fn], self[e.lhs], self[e.rhs])
            case "binop" if e.fn in (operator.is_, operator.is_not):
                if NONE in (operands := (self[e.lhs], self[e.rhs])):
                    return literal(e.fn(operands[0] == operands[1], True))
            case "inplace_binop" if e.immutable_fn in SYMBOLS:
                return indexing.update(w, SYMBOLS[e.immutable_fn], self[e.lhs], self[e.rhs])
            case "unary":
                return objects.unary(w, e.fn, self[e.value])
            case "cast":
                return self[e.value]
            case "getattr":
                return objects.attribute(self.translator, self[e.value], e.attr)
            case "getitem":
                return objects.item(self.inputs, self[e.value], self[e.index])
            case "static_getitem":
                return objects.item(self.inputs, self[e.value], objects.constant(e.index))
            case "call" if not e.varkwarg:
                args = [self[arg] for arg in e.args]
                args += objects.unpack(self.inputs, self[e.vararg]) if e.vararg else ()
                return self.translator.call(self[e.func], args, {k: self[v] for k, v in e.kws})
            case "build_list" if not e.items:
                return calls.empty_list(w)
            case "build_tuple" | "build_list":
                kind = tuple if e.op == "build_tuple" else list
                return objects.pack([self[item] for item in e.items], kind)
            case "build_map":
                values = objects.pack([self[value] for _, value in e.items], tuple).items
                return Record(dict(zip((fixed(self[k]) for k, _ in e.items), values, strict=True)))
            case "exhaust_iter":
                return Items(objects.unpack(self.inputs, self[e.value], e.count))
            case "getiter":
                return Cursor(objects.series(self.inputs, self[e.value]), ZERO)
            case "iternext":
                return self._advance(e.value)
            case "pair_first" | "pair_second":
                return self[e.value].items[e.op == "pair_second"]
            case "make_function" if e.defaults is None:
                return self._define(e)
            case "undef" | "null":
                return Known(ir.UNDEFINED)
        raise Unsupported("this expression is not compiled")

    def _advance(self, variable: Any) -> Items:
        """The next item of a loop, and whether there is one."""
        series, position = self[variable].series, self[variable].position
        self.variables[variable.name] = Cursor(series, scalars.offset(self.w, position, "+", ONE))
        if series.unrolled:
            more = fixed(position) < fixed(series.length)
            return Items((series.item(position) if more else NONE, literal(more)))
        test = self.w.let(f"{position.code} < {series.length.code}", BOOL)
        typical = Scalar(position.code, position.dtype, int(size((series.length,))) // 2)
        with self.w.block(f"if {test.code}:"):
            self.w.emit("pass")
            item = series.item(typical)
        return Items((item, test))

    def _define(self, e: Any) -> Closure:
        """A nested function. It takes its variables' values now, so they must not change later."""
        names = e.code.co_freevars
        is_called_now = e.code.co_name in ("<listcomp>", "<genexpr>")
        if not is_called_now and self.graph.rebound.intersection(names):
            raise Unsupported("a nested function uses a variable that is assigned again")
        cells = self[e.closure].items if e.closure else ()
        return Closure(frontend.blank(e.code, self.function.__globals__), cells)
