"""Replay JAX's own trace of a function on a tracer, so that it compiles like a NumPy density."""

import functools
import string
from collections.abc import Callable
from typing import Any

import numpy as np

from ensemblemcmc.targets.gradients.tracing.rules import RULES
from ensemblemcmc.targets.gradients.tracing.tracer import Recorder, Tracer

_RENAMED = {
    "add_any": "add", "sub": "subtract", "mul": "multiply", "div": "divide", "neg": "negative",
    "abs": "absolute", "pow": "power", "max": "maximum", "min": "minimum", "rem": "fmod",
    "asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2", "asinh": "arcsinh",
    "acosh": "arccosh", "atanh": "arctanh", "logistic": "expit", "lgamma": "gammaln",
    "erf_inv": "erfinv", "bessel_i0e": "i0e", "bessel_i1e": "i1e", "is_finite": "isfinite",
    "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal",
    "ne": "not_equal", "and": "logical_and", "or": "logical_or", "not": "logical_not",
    "stop_gradient": "_detach",
}  # fmt: skip
_REDUCTIONS: dict[str, Any] = {
    "reduce_sum": np.sum, "reduce_prod": np.prod, "reduce_max": np.max, "reduce_min": np.min,
    "reduce_and": np.all, "reduce_or": np.any,
}  # fmt: skip
#: Primitives that only move elements, with the operands that hold them. The others are indices.
_MOVES = dict.fromkeys(("gather", "dynamic_slice"), (0,)) | {
    "dynamic_update_slice": (0, 1),
    "scatter": (0, 2),
}
_MOVES_ALL = ("concatenate", "pad", "rev", "split", "stack", "unstack", "tile", "copy")


def _dot(a: Any, b: Any, dimension_numbers: Any, **_: Any) -> Any:
    (summed_a, summed_b), (batch_a, batch_b) = dimension_numbers
    left, right = string.ascii_lowercase[: a.ndim], list(string.ascii_uppercase[: b.ndim])
    for i, j in zip((*summed_a, *batch_a), (*summed_b, *batch_b), strict=True):
        right[j] = left[i]
    kept = [left[i] for i in batch_a] + [x for x in (*left, *right) if (x in left) != (x in right)]
    return np.einsum(f"{left},{''.join(right)}->{''.join(kept)}", a, b)


def _broadcast(a: Any, shape: Any, broadcast_dimensions: Any, **_: Any) -> Any:
    new_axes = [axis for axis in range(len(shape)) if axis not in broadcast_dimensions]
    return np.broadcast_to(np.expand_dims(a, new_axes), shape)


def _slice(a: Any, start_indices: Any, limit_indices: Any, strides: Any) -> Any:
    return a[tuple(map(slice, start_indices, limit_indices, strides or [1] * a.ndim))]


def _cumsum(a: Any, axis: int, reverse: bool) -> Any:
    return np.flip(np.cumsum(np.flip(a, axis), axis), axis) if reverse else np.cumsum(a, axis)


_OTHERS: dict[str, Callable[..., Any]] = {
    "dot_general": _dot,
    "broadcast_in_dim": _broadcast,
    "slice": _slice,
    "cumsum": _cumsum,
    "squeeze": lambda a, dimensions: np.squeeze(a, dimensions),
    "transpose": lambda a, permutation: np.transpose(a, permutation),
    "reshape": lambda a, new_sizes, dimensions, **_: a.transpose(dimensions).reshape(new_sizes),
    "integer_pow": lambda a, y: a**y,
    "rsqrt": lambda a, **_: a**-0.5,
    "select_n": lambda which, false, true: np.where(which, true, false),
    "convert_element_type": lambda a, new_dtype, **_: a.astype(
        float if new_dtype.kind == "f" else new_dtype
    ),
}


def replay(closed: Any, position: Tracer) -> Any:
    """The result of a closed jaxpr of one argument."""
    return _run(position.recorder, closed, [position])[0]


def _run(recorder: Recorder, closed: Any, arguments: list[Any]) -> list[Any]:
    jaxpr = closed.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *arguments], strict=True))

    def read(variable: Any) -> Any:
        value = variable.val if hasattr(variable, "val") else values[variable]
        if type(value) is Tracer and not value.node.is_constant:
            return value
        return np.asarray(value, variable.aval.dtype)

    for equation in jaxpr.eqns:
        results = _evaluate(recorder, equation, list(map(read, equation.invars)))
        several = equation.primitive.multiple_results
        values.update(zip(equation.outvars, results if several else [results], strict=True))
    return list(map(read, jaxpr.outvars))


def _evaluate(recorder: Recorder, equation: Any, operands: list[Any]) -> Any:
    name, options = equation.primitive.name, equation.params
    if name in ("jit", "pjit", "custom_jvp_call"):
        return _run(recorder, options.get("jaxpr") or options["call_jaxpr"], operands)
    bind = functools.partial(equation.primitive.bind, **options)
    if Tracer not in map(type, operands):
        return (
            _OTHERS[name](*operands, **options) if name == "broadcast_in_dim" else bind(*operands)
        )
    if name in _OTHERS:
        return _OTHERS[name](*operands, **options)
    if name in _REDUCTIONS:
        return _REDUCTIONS[name](*operands, options["axes"])
    if name in _MOVES or name in _MOVES_ALL:
        moved = _MOVES.get(name, range(len(operands)))
        cells = [recorder.lift(x).cells if i in moved else x for i, x in enumerate(operands)]
        arrange = recorder.lift(operands[0]).rearranged
        result = bind(*map(np.asarray, cells))
        several = equation.primitive.multiple_results
        return [arrange(np.array(x)) for x in result] if several else arrange(np.array(result))
    name = _RENAMED.get(name, name)
    if name not in RULES or equation.outvars[0].aval.dtype.kind not in "fb":
        recorder.refuse(f"JAX's {equation.primitive.name} is not traced")
    return recorder.apply(name, *operands)
