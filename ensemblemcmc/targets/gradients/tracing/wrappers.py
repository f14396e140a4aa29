"""Arithmetic between a tracer and data that is more than its numbers.

A pandas Series aligns on its index and a masked array leaves elements out, and so do their results.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ensemblemcmc.targets.gradients.tracing.tracer import (
    Recorder,
    Tracer,
    Wrapper,
    concrete,
    is_pandas,
    tracers_in,
)


class Column(Wrapper):
    """A Series that depends on the position."""

    def __init__(self, tracer: Tracer, index: Any) -> None:
        self.tracer, self.index = tracer, index

    def to_numpy(self) -> Tracer:
        return self.tracer

    values = property(to_numpy)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tracer)

    def sum(self) -> Any:
        return np.sum(np.where(np.isnan(self.tracer), 0.0, self.tracer))

    def mean(self) -> Any:
        return self.sum() / np.sum(~np.isnan(self.tracer))


class Masked(Wrapper):
    """A masked array that depends on the position."""

    def __init__(self, tracer: Tracer, mask: np.ndarray) -> None:
        self.tracer, self.mask = tracer, mask

    def compressed(self) -> Tracer:
        kept, recorder = self.tracer[~self.mask], self.tracer.recorder
        if not kept.size:
            recorder.refuse("every element of an array is masked")
        # Such as the logarithm of zero, which numpy.ma would have masked too.
        recorder.requirements.append(recorder.node(np.all(np.isfinite(kept))))
        return kept

    def sum(self) -> Any:
        return np.sum(self.compressed())

    def mean(self) -> Any:
        return np.mean(self.compressed())


def wrapped_ufunc(recorder: Recorder, ufunc: Any, operands: Any) -> Any:
    """A plain call of a ufunc, with a Series, a masked array or a `Wrapper` among the operands."""
    if all(tracer.node.is_constant for tracer in tracers_in(operands)):
        return ufunc(*concrete(operands))
    if ufunc is np.matmul:
        _common_index(recorder, operands)
        return recorder.lift(operands[0]) @ recorder.lift(operands[1])
    masks = [x.mask for x in operands if isinstance(x, Masked | np.ma.MaskedArray)]
    index, result = _common_index(recorder, operands), ufunc(*map(_numbers, operands))
    if index is not None and not masks and result.shape == index.shape:
        return Column(result, index)
    if index is not None or not result.shape:
        recorder.refuse("this mix of pandas, masks and shapes is not traced; use plain arrays")
    return Masked(result, functools.reduce(np.logical_or, masks, np.zeros(result.shape, bool)))


def _numbers(thing: Any) -> Any:
    if isinstance(thing, Wrapper):
        return thing.tracer
    if isinstance(thing, np.ma.MaskedArray):
        return thing.filled(1)
    return np.asarray(thing) if is_pandas(thing) else thing


def _common_index(recorder: Recorder, operands: Any) -> Any:
    labelled = [x for x in operands if is_pandas(x) or type(x) is Column]
    if any(x.ndim > 1 for x in labelled):
        recorder.refuse("arithmetic on a DataFrame is not traced; use .to_numpy()")
    indices = [x.index for x in labelled if hasattr(x, "index")]
    if not all(index.equals(indices[0]) for index in indices):
        recorder.refuse("pandas aligns two Series whose indices differ; use .to_numpy()")
    return indices[0] if indices else None


def deferring(thing: Any) -> Any:
    """Data whose operators would convert a tracer, as a subclass whose own do not, or else None."""
    kind: Any = type(thing)
    if kind is np.ma.MaskedArray:
        return thing.view(_MaskedArray)
    if is_pandas(thing) and kind.__name__ == "DataFrame":
        return _frame_class(kind)(thing)
    if str(kind.__module__).startswith("scipy.sparse") and hasattr(thing, "tocoo"):
        return _sparse_class(kind)(thing)
    return None


def _unless_traced(operator: Any) -> Any:
    return lambda self, other: NotImplemented if tracers_in(other) else operator(self, other)


_OPERATORS = "__add__", "__sub__", "__mul__", "__truediv__", "__pow__"
_MaskedArray = type(
    "MaskedArray",
    (np.ma.MaskedArray,),
    {name: _unless_traced(getattr(np.ma.MaskedArray, name)) for name in _OPERATORS},
)


@functools.cache
def _frame_class(kind: Any) -> Any:
    class Frame(kind):
        _constructor = property(type)

        def dot(self, other: Any) -> Any:
            if not tracers_in(other):
                return super().dot(other)
            recorder = tracers_in(other)[0].recorder
            if type(other) is Column or np.ndim(other := recorder.lift(other)) != 1:
                recorder.refuse("this product with a DataFrame is not traced; use .to_numpy()")
            return Column(recorder.lift(self.to_numpy(float) @ other), self.index)

    return Frame


@functools.cache
def _sparse_class(kind: Any) -> Any:
    class Sparse(kind):
        def __matmul__(self, other: Any) -> Any:
            if type(other) is not Tracer or self.ndim != 2 or other.shape != self.shape[1:]:
                return super().__matmul__(other)
            entries, recorder = self.tocoo(), other.recorder
            terms = recorder.node(entries.data * other[entries.col])
            rows = entries.row.astype(np.intp)
            return recorder.result(recorder.graph.scatter(self.shape[:1], [(terms, rows)]))

        def transpose(self, *args: Any, **options: Any) -> Any:
            return deferring(kind(self).transpose(*args, **options))

    return Sparse
