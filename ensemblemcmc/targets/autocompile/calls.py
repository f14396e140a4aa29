"""Finding and applying the rule for a call.

A rule takes the writer and then the call's own arguments, so its signature is what is allowed.
"""

import inspect
from typing import Any

from ensemblemcmc.targets.autocompile import (
    array_calls,
    builtin_calls,
    elementwise_calls,
    kernel_calls,
)
from ensemblemcmc.targets.autocompile.builtin_calls import Rule
from ensemblemcmc.targets.autocompile.values import Unsupported, Value

RULES = builtin_calls.RULES | elementwise_calls.RULES | array_calls.RULES | kernel_calls.RULES


def bind(signature: inspect.Signature, name: str, args: Any, kwargs: Any) -> inspect.BoundArguments:
    try:
        return signature.bind(*args, **kwargs)
    except TypeError as error:
        raise Unsupported(f"this call of {name} is not compiled: {error}") from error


def apply(rule: Rule, name: str, context: Any, args: Any, kwargs: Any) -> Value:
    bind(inspect.signature(rule), name, [context, *args], kwargs)
    return rule(context, *args, **kwargs)
