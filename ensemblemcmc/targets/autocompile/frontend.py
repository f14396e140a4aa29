"""Bytecode as Numba's control-flow graph, so that no source text is needed."""

import collections
import dis
import functools
import inspect
import types
from typing import Any, NamedTuple

from numba.core import ir
from numba.core.compiler import run_frontend

from ensemblemcmc.targets.autocompile.values import Unsupported

_REFUSED = {
    "STORE_GLOBAL": "writing to a global is a side effect",
    "STORE_ATTR": "writing to an attribute is a side effect",
    "PUSH_EXC_INFO": "`try` and `with` are not compiled",
    "IMPORT_NAME": "an import inside the function is not compiled; move it to the top",
    "DICT_MERGE": "passing **keywords on is not compiled",
    "BEFORE_WITH": "`with` is not compiled",
}


class UnsupportedLine(Unsupported):
    def __init__(self, reason: str, line: int) -> None:
        super().__init__(reason)
        self.line = line


class GlobalName(NamedTuple):
    """Stands for a global of the user's, to tell it from the builtins that Numba inserts."""

    name: str


class Graph(NamedTuple):
    blocks: dict[int, Any]
    order: list[int]
    loops: dict[int, set[int]]  # the blocks of each loop, by its first block
    live: dict[int, set[str]]  # the variables that each block, or a later one, reads
    reused: set[str]  # variables that may be read more than once
    rebound: set[str]  # variables that may be assigned more than once


def _screen(code: types.CodeType) -> None:
    """Refuse what Numba's reading would reject obscurely or, like `nonlocal`, get wrong."""
    line = code.co_firstlineno
    for instruction in dis.get_instructions(code):
        name = instruction.opname
        line = (instruction.positions and instruction.positions.lineno) or line
        if name in _REFUSED:
            raise UnsupportedLine(_REFUSED[name], line)
        if name == "STORE_DEREF" and instruction.argval in code.co_freevars:
            raise UnsupportedLine("writing to a nonlocal variable is a side effect", line)
        if name.startswith("DELETE_"):
            raise UnsupportedLine("`del` is not compiled", line)
    suspends = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
    if code.co_flags & suspends and code.co_name != "<genexpr>":
        raise UnsupportedLine("a generator function is not compiled", code.co_firstlineno)


def blank(code: types.CodeType, namespace: dict[str, Any]) -> types.FunctionType:
    """A function with this code and nothing in its closure."""
    cells = tuple(types.CellType(None) for _ in code.co_freevars)
    return types.FunctionType(code, namespace, closure=cells)


@functools.lru_cache(maxsize=256)
def read(code: types.CodeType) -> Graph:
    _screen(code)
    try:
        function = run_frontend(blank(code, {name: GlobalName(name) for name in code.co_names}))
    except Exception as error:
        line = getattr(getattr(error, "loc", None), "line", None) or code.co_firstlineno
        reason = f"Numba cannot read this construct ({type(error).__name__})"
        raise UnsupportedLine(reason, line) from error
    lifetime = function.variable_lifetime
    loops = {header: set(loop.body) for header, loop in lifetime.cfg.loops().items()}
    looped = set().union(*loops.values())
    mentions: collections.Counter[str] = collections.Counter()
    writes: collections.Counter[str] = collections.Counter()
    for label, block in function.blocks.items():
        weight = 2 if label in looped else 1
        for statement in block.body:
            mentions.update([variable.name for variable in statement.list_vars()] * weight)
            if isinstance(statement, ir.Assign):
                writes[statement.target.unversioned_name] += weight
    return Graph(
        function.blocks,
        list(lifetime.cfg.topo_order()),
        loops,
        lifetime.livemap,
        reused={name for name, count in mentions.items() if count > 2 and name[0] != "$"},
        rebound={name for name, count in writes.items() if count > 1},
    )
