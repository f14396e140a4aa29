"""What a user's Numba function can be given, and from where it can be called."""

from collections.abc import Iterable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.errors import NumbaError
from numba.extending import is_jitted


def is_nopython(function: Any) -> bool:
    return is_jitted(function) and not function.targetoptions.get("forceobj")


def is_native(argument: Any) -> bool:
    """Whether Numba can hold the value without copying it to and from Python at every call."""
    if isinstance(argument, tuple):
        return all(map(is_native, argument))
    numba_type = _type_of(argument)
    return numba_type != types.pyobject and not getattr(numba_type, "reflected", False)


def compile_for(function: Any, *arguments: Any) -> Any:
    """Compile `function` as a call from Python would, and return the type of its result.

    Left until our code calls it, it would inherit our options, and keep them for the user's calls.
    """
    argument_types = tuple(map(numba.typeof, arguments))
    function.get_call_template(argument_types, {})
    signature = function.typingctx.resolve_function_type(numba.typeof(function), argument_types, {})
    return getattr(signature, "return_type", None)


def outlined(function: Any) -> Any:
    """Inlined, the function would become part of its caller, where nothing may allocate."""
    if function.targetoptions.get("inline", "never") == "never":
        return function
    options = function.targetoptions | {"inline": "never"}
    twin = numba.jit(function.nopython_signatures, locals=function.locals, **options)
    return twin(function.py_func)


def builds_of(*functions: Any) -> tuple[Any, ...]:
    """A key for memos of code that calls the functions, which their `recompile()` changes."""
    return tuple(result.library for each in functions for result in each.overloads.values())


def require_passable(function: Any, position: Any, args: Iterable[Any]) -> None:
    """If `function` is Numba's, refuse what it cannot take, in plainer words than Numba's."""
    if not is_nopython(function):
        return
    if _type_of(position) == types.pyobject:
        mend = "Leave out parameter_names" if type(position) is dict else "Start from float64"
        raise _refusal(f"positions as {_describe(position)}. {mend}") from None
    for argument in args:
        if _type_of(argument) == types.pyobject:
            raise _refusal(
                f"{_describe(argument)} as an argument. Pass plain arrays and numbers, singly or "
                "in a named tuple"
            ) from None


def _refusal(what: str) -> TypeError:
    return TypeError(f"a Numba function cannot take {what}, or remove its decorator")


def _describe(thing: Any) -> str:
    if type(thing) is np.ndarray:
        return f"an array of {'long double' if thing.dtype == np.longdouble else thing.dtype}"
    if isinstance(thing, tuple):
        odd = next(item for item in thing if _type_of(item) == types.pyobject)
        return f"a tuple that holds {_describe(odd)}"
    return "an integer beyond 64 bits" if type(thing) is int else f"a {type(thing).__name__}"


def _type_of(value: Any) -> Any:
    try:
        return numba.typeof(value)
    except (ValueError, TypeError, NumbaError):
        return types.pyobject
