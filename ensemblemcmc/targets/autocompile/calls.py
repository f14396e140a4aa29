"""Finding and applying the rule for a call.

A rule takes the writer and then the call's own arguments, so its signature is what is allowed.
"""

import inspect
import sys
from typing import Any

from ensemblemcmc.targets.autocompile import builtin_calls, library_calls
from ensemblemcmc.targets.autocompile.builtin_calls import Rule
from ensemblemcmc.targets.autocompile.values import (
    Unsupported,
    Value,
)

RULES = builtin_calls.RULES | library_calls.RULES


def lookup(table: dict[str, Any], thing: Any) -> Any:
    """The entry whose dotted name is this very object, among the modules already imported."""
    ending = f".{getattr(thing, '__name__', '')}"
    for path, entry in table.items():
        if path.endswith(ending) and _imported(path) is thing:
            return entry
    return None


def _imported(path: str) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(sys.modules.get(module), name, None)


def bind(signature: inspect.Signature, name: str, args: Any, kwargs: Any) -> inspect.BoundArguments:
    try:
        return signature.bind(*args, **kwargs)
    except TypeError as error:
        raise Unsupported(f"this call of {name} is not compiled: {error}") from error


def apply(rule: Rule, name: str, context: Any, args: Any, kwargs: Any) -> Value:
    bind(inspect.signature(rule), name, [context, *args], kwargs)
    return rule(context, *args, **kwargs)
