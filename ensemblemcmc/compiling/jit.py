"""The decorators that mark compiled code.

All give IEEE arithmetic (a division by zero is inf or NaN, as in NumPy) and never `fastmath`.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType
from typing import Any, TypeVar

import numba
from numba.extending import overload, register_jitable

from ensemblemcmc.compiling.cache import SourceCache
from ensemblemcmc.compiling.interrupts import holding_ctrl_c
from ensemblemcmc.compiling.pipelines import CalleeCompiler, EntryCompiler

Function = TypeVar("Function", bound=Callable[..., Any])
_ENTRY = {"nogil": True, "no_cfunc_wrapper": True}
_CALLEE = {"error_model": "numpy", "pipeline_class": CalleeCompiler, "no_cfunc_wrapper": True}


def dispatcher(function: Callable[..., Any], cache_on: Iterable[str], **options: Any) -> Any:
    """Compile lazily, and keep the code on disk while the modules `cache_on` are unchanged."""
    compiled = numba.njit(error_model="numpy", pipeline_class=EntryCompiler, **options)(function)
    compiled.compile = holding_ctrl_c()(compiled.compile)
    if cache_on:
        with contextlib.suppress(RuntimeError):  # Numba found no directory to write to
            compiled._cache = SourceCache(function, cache_on)
    return compiled


def closure_dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    """Keep the code on disk only if all that `function` closes over is a function of this package.

    Their names are then the key of its entry. Nothing else can be told apart by a name.
    """
    parts = list(_parts(function))
    modules = list(map(_own_module, parts))
    if not all(modules):
        return dispatcher(function, (), **options)
    names = (f"{_own_module(part)}.{part.__code__.co_qualname}" for part in parts)
    function.__qualname__ = "_".join(names)
    return dispatcher(function, modules, **options)


def _parts(value: Any) -> Iterator[Any]:
    yield value
    if _own_module(value):
        for cell in value.__closure__ or ():
            yield from _parts(cell.cell_contents)


def _own_module(value: Any) -> str:
    """Empty but for a function of this package. `functools.wraps` would falsify `__module__`."""
    module = str(value.__globals__.get("__name__")) if isinstance(value, FunctionType) else ""
    return module if module.startswith("ensemblemcmc.") else ""


def jit(function: Function) -> Function:
    """Compile a function of this package that Python calls. It is cached and releases the GIL.

    It may make no array: it counts no references, so that passing arrays to its callees is free.
    """
    return dispatcher(function, [function.__module__], _nrt=False, **_ENTRY)


def jit_allocating(function: Function) -> Function:
    """Like `jit`, for a function that makes arrays."""
    return dispatcher(function, [function.__module__], _nrt=True, **_ENTRY)


def jitable(function: Function) -> Function:
    """Let compiled code, on the CPU or a GPU, call a function that stays plain Python otherwise."""
    return register_jitable(forceinline=True, **_CALLEE)(function)


def jitable_outlined(function: Function) -> Function:
    """Like `jitable`, for a large or rarely called function that is not worth inlining."""
    return register_jitable(forceinline=False, **_CALLEE)(function)


def compiled_form(function: Callable[..., Any]) -> Callable[[Function], Function]:
    """Mark a chooser, which maps argument types to what compiled code runs for `function`."""
    return overload(function, jit_options={"forceinline": True, **_CALLEE})
