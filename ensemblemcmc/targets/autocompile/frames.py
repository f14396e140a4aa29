"""Python's stack machine, run on abstract values. An operation without a method is refused."""

import dataclasses
import inspect
import types
from typing import Any, Protocol

from ensemblemcmc.targets.autocompile import arrays, bytecode, indexing, lists, objects, scalars
from ensemblemcmc.targets.autocompile.flow import RETURN, Flow
from ensemblemcmc.targets.autocompile.inputs import Inputs
from ensemblemcmc.targets.autocompile.merging import Variables
from ensemblemcmc.targets.autocompile.values import (
    NONE,
    ONE,
    QUIET,
    ZERO,
    Cursor,
    Function,
    Growing,
    Items,
    Known,
    Record,
    Scalar,
    Unsupported,
    Value,
    constant,
    fixed,
    literal,
)
from ensemblemcmc.targets.autocompile.writer import size
from ensemblemcmc.targets.restated import is_restated

OPERATION_NS = 5
NULL = Known(object())
_REASONS = {
    "STORE_GLOBAL": "writing to a global is a side effect",
    "STORE_ATTR": "writing to an attribute is a side effect",
    "IMPORT_NAME": "an import inside the function is not compiled; move it to the top",
}


def _is_left_to_python(operations: list[bytecode.Operation]) -> bool:
    """Whether a block raises, or only complains and rejects the point."""
    names = [op.argument for op in operations if op.name in ("LOAD_GLOBAL", "LOAD_ATTR")]
    ending = [op.name for op in operations[-2:]]
    rejects = names[-1:] == ["inf"] and ending == ["UNARY_NEGATIVE", "RETURN_VALUE"]
    complains = not {"print", "warn", "warning"}.isdisjoint(names)
    return ending[-1] == "RAISE_VARARGS" or (rejects and complains)


def _runs_at_once(code: types.CodeType) -> bool:
    nested = [item for item in code.co_consts if isinstance(item, types.CodeType)]
    return code.co_name.endswith(("comp>", "genexpr>")) and all(map(_runs_at_once, nested))


class Caller(Protocol):
    inputs: Inputs
    location: tuple[str, int]

    def call(self, callee: Value, args: list[Value], kwargs: dict[str, Value]) -> Value: ...


class Frame(Flow):
    """One call of one function. The methods in lower case are named after Python's operations."""

    def __init__(self, caller: Caller, function: Function) -> None:
        super().__init__(caller.inputs.w, bytecode.read(function.code))
        self.caller, self.inputs, self.function = caller, caller.inputs, function
        self.code = function.code
        self._is_restated = is_restated(function.home)
        self._captured: set[str] = set()
        self._keywords: tuple[str, ...] = ()

    def run(self, parameters: dict[str, Value]) -> Value:
        self._reach(self.code.co_firstlineno)
        is_generator = self.code.co_name == "<genexpr>"
        if self.code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE) and not is_generator:
            raise Unsupported("a generator function is not compiled")
        self._yielded = lists.new(self.w)
        end = self.walk({name: self._kept(name, value) for name, value in parameters.items()})
        if end is None:
            raise Unsupported("every path of this function raises or reports an error")
        if is_generator:
            return dataclasses.replace(arrays.series(self.w, self._yielded), once=True, early=True)
        return end[0]

    def interpret(self, block: bytecode.Block, variables: Variables) -> None:
        if _is_left_to_python(block.operations):
            self._reach(block.operations[-1].line)
            self.w.require("False")
            return
        self._locals = {key: value for key, value in variables.items() if type(key) is str}
        self._stack = [variables[depth] for depth in range(len(variables) - len(self._locals))]
        self._successors = block.successors
        for name, argument, line in block.operations:
            self._reach(line)
            self.w.charge(python=0 if self._is_restated else OPERATION_NS)
            if not (method := getattr(self, name.lower(), None)):
                raise Unsupported(_REASONS.get(name, f"this construct ({name}) is not compiled"))
            if (result := method(argument)) is not None:
                self._stack.append(result)

    def _reach(self, line: int) -> None:
        if not self._is_restated:
            self.caller.location = self.code.co_filename, line

    def _pop(self, count: int) -> list[Value]:
        split = len(self._stack) - count
        self._stack, taken = self._stack[:split], self._stack[split:]
        return taken

    def _kept(self, name: str, value: Value) -> Value:
        objects.require_reusable([value])
        return arrays.settle(self.w, value) if name in self.graph.reused else value

    # The stack and variables

    def push_null(self, _: None) -> Value:
        return NULL

    def pop_top(self, _: None) -> None:
        self._stack.pop()

    def copy(self, depth: int) -> Value:
        return self._stack[-depth]

    def swap(self, depth: int) -> None:
        self._stack[-1], self._stack[-depth] = self._stack[-depth], self._stack[-1]

    def load_const(self, thing: Any) -> Value:
        return constant(thing)

    def load_global(self, name: str) -> Value:
        home = self.function.home
        if self._is_restated:
            return constant((home.__builtins__ | home.__globals__)[name])
        return self.inputs.global_name(home, name)

    def load(self, name: str) -> Value:
        if name in self._locals:
            return self._locals[name]
        if name not in self.code.co_freevars:
            raise Unsupported(f"the variable {name} may be unbound")
        index = self.code.co_freevars.index(name)
        if self.function.cells:
            return self.function.cells.items[index]
        return self.inputs.read(getattr, self.function.home.__closure__[index], "cell_contents")

    def load_fast_and_clear(self, name: str) -> Value:
        return self._locals.pop(name, NULL)

    def store(self, name: str) -> None:
        if name in self.code.co_freevars:
            raise Unsupported("writing to a nonlocal variable is a side effect")
        if name in self._captured:
            raise Unsupported(f"{name} is assigned again after a nested function has used it")
        self._locals[name] = self._kept(name, self._stack.pop())
        if self._locals[name] is NULL:
            del self._locals[name]

    # Operators

    def binary_op(self, symbol: str) -> Value:
        if symbol.endswith("=") and symbol not in scalars.COMPARISONS:
            return indexing.update(self.w, symbol[:-1], *self._pop(2))
        return objects.operate(self.w, symbol, *self._pop(2))

    def is_op(self, negated: bool) -> Value:
        first, second = self._pop(2)
        if NONE not in (first, second):
            raise Unsupported("`is` is compiled for None only")
        return literal((first == second) != negated)

    def contains_op(self, negated: bool) -> Value:
        return literal(objects.contains(self.inputs, *self._pop(2)) != negated)

    def to_bool(self, _: None) -> Scalar:
        return arrays.truth(self.w, self._stack.pop())

    def unary_not(self, _: None) -> Value:
        return scalars.binary(self.w, "^", self.to_bool(None), literal(True))

    def unary_negative(self, _: None) -> Value:
        return objects.unary(self.w, "-", self._stack.pop())

    def unary_positive(self, _: None) -> Value:
        return objects.unary(self.w, "+", self._stack.pop())

    def unary_invert(self, _: None) -> Value:
        return objects.unary(self.w, "~", self._stack.pop())

    def load_attr(self, name: str) -> Value:
        return objects.attribute(self.caller, self._stack.pop(), name)

    def binary_subscr(self, _: None) -> Value:
        return objects.item(self.inputs, *self._pop(2))

    def store_subscr(self, _: None) -> None:
        value, container, key = self._pop(3)
        objects.require_reusable([value])
        indexing.assign(self.w, container, key, value)

    # Containers. One that is still on the stack has no other name, so it can be replaced.

    def build_tuple(self, count: int, kind: type = tuple) -> Items:
        return Items(objects.require_reusable(self._pop(count)), kind)

    def build_slice(self, count: int) -> Value:
        return self.build_tuple(count, slice)

    def build_list(self, count: int) -> Value:
        may_grow = not count or "append" in self.code.co_names
        return lists.new(self.w, self._pop(count)) if may_grow else self.build_tuple(count, list)

    def list_extend(self, _: int) -> Value:
        items = [item for part in self._pop(2) for item in objects.unpack(self.inputs, part)]
        self._stack += items
        return self.build_list(len(items))

    def list_append(self, depth: int) -> None:
        value = self._stack.pop()
        if isinstance(self._stack[-depth], Growing):
            lists.append(self.w, self._stack[-depth], value)
        else:
            self._stack.append(Items((*self._stack.pop().items, value), list))

    def list_to_tuple(self, _: None) -> Value:
        return Items(objects.unpack(self.inputs, self._stack.pop()))

    def build_map(self, count: int) -> Value:
        entries = self.build_tuple(2 * count).items
        return objects.record(self.w, zip(entries[::2], entries[1::2], strict=True))

    def build_const_key_map(self, count: int) -> Value:
        keys = self._stack.pop().items
        return objects.record(self.w, zip(keys, self.build_tuple(count).items, strict=True))

    def map_add(self, depth: int) -> None:
        key, value = self.build_tuple(2).items
        self._stack[-depth] = Record(self._stack[-depth].fields | {fixed(key): value}, self.w.forks)

    def dict_update(self, _: int) -> Value:
        first, second = (objects.fields(self.inputs, part) for part in self._pop(2))
        return Record(first | second, self.w.forks)

    def dict_merge(self, depth: int) -> Value:
        if self._stack[-2].fields.keys() & objects.fields(self.inputs, self._stack[-1]):
            raise Unsupported("a keyword argument is given twice")
        return self.dict_update(depth)

    def unpack_sequence(self, count: int) -> None:
        self._stack += reversed(objects.unpack(self.inputs, self._stack.pop(), count))

    def unpack_ex(self, counts: int) -> None:
        after, before = divmod(counts, 256)
        items = objects.unpack(self.inputs, self._stack.pop())
        if (stop := len(items) - after) < before:
            raise Unsupported(f"{len(items)} values are unpacked into {before + after} names")
        self._stack += reversed([*items[:before], Items(items[before:stop], list), *items[stop:]])

    # Calls

    def kw_names(self, index: int) -> None:
        self._keywords = self.code.co_consts[index]

    def call_kw(self, count: int) -> Value:
        self._keywords = tuple(map(fixed, self._stack.pop().items))
        return self.call(count)

    def call(self, count: int) -> Value:
        names, self._keywords = self._keywords, ()
        kwargs = dict(zip(names, self._pop(len(names)), strict=True))
        callee, *args = (v for v in self._pop(count - len(names) + 2) if v is not NULL)
        return self.caller.call(callee, args, kwargs)

    def call_function_ex(self, has_keywords: int) -> Value:
        kwargs = objects.fields(self.inputs, self._stack.pop()) if has_keywords else {}
        callee, args = (value for value in self._pop(3) if value is not NULL)
        return self.caller.call(callee, list(objects.unpack(self.inputs, args)), kwargs)

    def make_function(self, _: None) -> Value:
        """A nested function takes its variables' values now, so they must not change later."""
        code = fixed(self._stack.pop())
        if not _runs_at_once(code):
            self._captured.update(code.co_freevars)
        return Function(code, self.function.home)

    def set_function_attribute(self, flag: int) -> Value:
        value, function = self._pop(2)
        return dataclasses.replace(function, **{bytecode.FUNCTION_PARTS[flag]: value})

    def before_with(self, _: None) -> Value:
        if self._stack.pop() is not QUIET:
            raise Unsupported("`with` is compiled for np.errstate only")
        self._stack.append(Known(objects.leave_context))
        return NONE

    def yield_value(self, _: Any) -> Value:
        return lists.append(self.w, self._yielded, self._stack.pop())

    # Jumps

    def _go(self, label: int) -> None:
        self.jump(label, self._locals | dict(enumerate(self._stack)))

    def goto(self, _: Any) -> None:
        self._go(self._successors[0])

    def return_value(self, _: None) -> None:
        self.jump(RETURN, {0: self._stack.pop()})

    def pop_jump_if_true(self, _: int) -> None:
        self._branch(self.to_bool(None), *self._successors)

    def pop_jump_if_false(self, _: int) -> None:
        self._branch(self.to_bool(None), *reversed(self._successors))

    def _branch(self, test: Scalar, if_true: int, if_false: int) -> None:
        if test.constant:
            self._go(if_true if test.example else if_false)
            return
        for header, label in ((f"if {test.code}:", if_true), ("else:", if_false)):
            with self.w.block(header):
                self._go(label)

    def get_iter(self, _: None) -> Value:
        series = objects.series(self.inputs, self._stack.pop())
        if series.early:
            raise Unsupported("a loop over a generator is not compiled; make it a list")
        return Cursor(series, ZERO)

    def for_iter(self, _: int) -> None:
        w, (done, more), cursor = self.w, self._successors, self._stack.pop()
        series, position = cursor.series, cursor.position
        if w.unrolls(series):
            if fixed(position) == fixed(series.length):
                self._go(done)
                return
            self._stack += Cursor(series, literal(position.example + 1)), series.item(position)
            self._go(more)
            return
        with w.block(f"if {position.code} >= {series.length.code}:"):
            self._go(done)
        with w.block("else:"):
            typical = Scalar(position.code, position.dtype, int(size((series.length,))) // 2)
            self._stack += (
                Cursor(series, scalars.offset(w, typical, "+", ONE)),
                series.item(typical),
            )
            self._go(more)
