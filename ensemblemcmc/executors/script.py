"""The functions and classes of the user's script or notebook, which a worker may have too."""

import contextlib
import dis
import functools
import inspect
import sys
from collections.abc import Iterator, Sequence
from types import CodeType, FunctionType, MethodType
from typing import Any

from numba.core.dispatcher import Dispatcher

# Spawned workers import the user's script under the other names.
_SCRIPT_MODULES = "__main__", "__mp_main__", "__worker__"
CachedFunction = type(functools.cache(abs))


def lacks_a_module(value: Any) -> bool:
    name = getattr(value, "__qualname__", "<")
    return value.__module__ in _SCRIPT_MODULES or "<" in name


def is_in_script(value: Any) -> bool:
    return value.__module__ in _SCRIPT_MODULES and "<" not in value.__qualname__


def is_named_in_script(value: Any) -> bool:
    if not (isinstance(value, type | FunctionType | CachedFunction) and is_in_script(value)):
        return False
    try:
        return from_script(value.__qualname__) is value
    except AttributeError:
        return False


def from_script(name: str) -> Any:
    return functools.reduce(getattr, name.split("."), sys.modules["__main__"])


def if_unchanged(name: str, definitions: dict[str, Any]) -> Any:
    """What this worker lacks may never be called, and else it raises for itself."""
    for used, definition in definitions.items():
        try:
            function = _script_function(from_script(used))
        except AttributeError:
            continue
        if not function or _definition(function) != definition:
            raise AttributeError(f"{used} was defined again after this worker started")
    return from_script(name)


def definitions_behind(name: str) -> dict[str, Any]:
    """Of the script's functions and methods that this one of its functions or classes may call."""
    found, names = {}, [name]
    for name in names:
        used: Sequence[str] = ()
        with contextlib.suppress(AttributeError):
            value = from_script(name)
            if function := _script_function(value):
                found[name] = _definition(function)
                used = _globals_read(function.__code__)
            elif isinstance(value, type) and is_in_script(value) and name.count(".") == 0:
                used = [f"{name}.{member}" for member in dir(value)]
            elif is_in_script(type(value)):
                used = [type(value).__qualname__]
        names += [each for each in used if each not in names]
    return found


def _script_function(value: Any) -> Any:
    """The script's function behind `value`, or None."""
    value = value.fget if isinstance(value, property) else value
    if isinstance(value, FunctionType | MethodType | CachedFunction | Dispatcher):
        function = inspect.unwrap(value)
        if hasattr(function, "__code__") and function.__module__ in _SCRIPT_MODULES:
            return function
    return None


def _definition(function: Any) -> Any:
    """What tells one definition of a function from another."""
    defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
    parts: list[Any] = [repr(each) for each in defaults if isinstance(each, int | float | str)]
    for code in _codes(function.__code__):
        parts += code.co_code, code.co_names, code.co_varnames
        parts += (repr(c) for c in code.co_consts if not isinstance(c, CodeType | frozenset))
    return parts


@functools.lru_cache(maxsize=256)
def _globals_read(function: CodeType) -> tuple[str, ...]:
    steps = (step for code in _codes(function) for step in dis.get_instructions(code))
    return tuple(sorted({step.argval for step in steps if step.opname == "LOAD_GLOBAL"}))


def _codes(code: CodeType) -> Iterator[CodeType]:
    """With those of its lambdas, comprehensions and inner functions."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)
