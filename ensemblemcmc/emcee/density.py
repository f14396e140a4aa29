"""Calling a user's `log_prob_fn` on many positions, and making sense of what it returns."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ensemblemcmc.emcee import blobs
from ensemblemcmc.emcee.names import ParameterNames, ndarray_to_list_of_dicts
from ensemblemcmc.reporting import add_note
from ensemblemcmc.targets.base import as_real
from ensemblemcmc.targets.numba_functions import require_passable

NAN_HINT = (
    ' Probability function returned NaN: mend it, or pass nan_policy="reject" to reject and count '
    "such proposals."
)
_FLOATS = frozenset([float, np.float64])


class _FunctionWrapper:
    """`f(x, *args, **kwargs)` as a function of `x` that can be pickled."""

    def __init__(self, f: Callable[..., Any], args: Any, kwargs: Any) -> None:
        self.f = f
        self.args = [] if args is None else args
        self.kwargs = {} if kwargs is None else kwargs

    def __call__(self, x: Any) -> Any:
        return self._map((x,))[0]

    def _map(self, positions: Any) -> list[Any]:
        f, args, kwargs, results = self.f, tuple(self.args), self.kwargs, []
        try:
            for x in positions:
                results.append(f(x, *args, **kwargs) if args or kwargs else f(x))
        except Exception as error:
            require_passable(self.f, x, self._values())
            add_note(error, f"Raised by the log density at position {x!r}.")
            raise
        return results

    def _values(self) -> list[Any]:
        return [*self.args, *self.kwargs.values()]


def are_same(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


class Density:
    """From positions, which it may spoil, to their log probabilities and their blobs or None.

    With `nan_count`, an array of one integer, a NaN is counted there and becomes -inf.
    """

    def __init__(
        self,
        function: Callable[[Any], Any],
        names: ParameterNames | None,
        vectorize: bool,
        pool: Any,
        blobs_dtype: DTypeLike | None,
        nan_count: np.ndarray | None,
    ) -> None:
        self.function, self.names, self.vectorize = function, names, vectorize
        self.nan_count = nan_count
        #: Whether the function has been seen to return bare numbers inside the support.
        self.returns_numbers = False
        self._blobs_dtype = blobs_dtype
        self.pool_map = None
        if pool is not None and not vectorize:
            from ensemblemcmc.executors.shipping import PoolMap

            self.pool_map = PoolMap(pool, function)

    def refresh(self) -> None:
        """Let a pool's workers see data that was edited since the last call."""
        if self.pool_map:
            self.pool_map.refresh()

    def __call__(self, coords: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        if self.vectorize:
            results = self.function(coords)
            is_array = type(results) is np.ndarray and results.dtype.kind == "f"
            if is_array and results.shape == coords.shape[:1] and self.nan_count is None:
                return results, None
            results = _one_for_each(results, len(coords))
        else:
            items: Any = ndarray_to_list_of_dicts(coords, self.names) if self.names else coords
            results = self.pool_map(items) if self.pool_map else self._map(items)
        return self._interpret(results, np.promote_types(coords.dtype, np.float64))

    def _map(self, items: Any) -> list[Any]:
        if type(self.function) is _FunctionWrapper:
            return self.function._map(items)
        return list(map(self.function, items))

    def _interpret(self, results: Any, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray | None]:
        extras = None
        if isinstance(results, np.ndarray) and results.ndim == 1 and results.dtype.kind in "fiu":
            log_prob = results.astype(dtype)
        elif _FLOATS.issuperset(map(type, results)):
            log_prob = np.array(results, dtype)
        else:
            values, extras = _split_all(results)
            log_prob = np.array(values, dtype)
        if self.nan_count is not None:
            is_nan = np.isnan(log_prob)
            self.nan_count += is_nan.sum()
            log_prob[is_nan] = -np.inf
        if extras is not None and extras.count(None) < len(extras):
            self.returns_numbers = False
            if not any(extras):  # sequences of one number
                return log_prob, None
            return log_prob, blobs.gather(extras, log_prob, self._blobs_dtype)
        self.returns_numbers = self.returns_numbers or bool((log_prob > -np.inf).any())
        return log_prob, None


def checked(log_prob: np.ndarray, positions: np.ndarray) -> np.ndarray:
    if not (is_valid := log_prob < np.inf).all():
        row = np.argmin(is_valid)
        hint = NAN_HINT if np.isnan(log_prob[row]) else ""
        raise ValueError(
            f"the log density is {log_prob[row]} at position {positions[row].tolist()}. "
            f"It must be finite, or -inf outside the support.{hint}"
        )
    return log_prob


def _split_all(results: Any) -> tuple[Any, Any]:
    if set(map(type, results)) == {tuple} and all(results):
        values: Any = [result[0] for result in results]
        if _FLOATS.issuperset(map(type, values)):
            return values, [result[1:] for result in results]
    values, extras = zip(*map(_split, results), strict=True)
    return values, list(extras)


def _split(result: Any) -> tuple[Any, blobs.Blob | None]:
    """A sequence is a log probability followed by blobs."""
    is_array = getattr(result, "ndim", 0) > 0
    if (is_array or isinstance(result, tuple | list)) and len(result) > is_array:
        first, *rest = result
        return as_real(first), tuple(rest)
    return as_real(result), None


def _one_for_each(results: Any, count: int) -> Any:
    if np.ma.is_masked(results):
        raise TypeError("log_prob_fn returned masked values. Return -inf outside the support")
    if hasattr(results, "__array__"):
        results = np.atleast_1d(np.asarray(results))
    else:
        results = list(results) if np.iterable(results) else [results]
    if len(results) != count:
        raise ValueError(
            f"with vectorize=True, log_prob_fn must return one result for each of the {count} rows "
            f"that it is given, but returned {len(results)}. Sum along axis=1; with blobs, return "
            "list(zip(log_prob, blobs))"
        )
    return results
