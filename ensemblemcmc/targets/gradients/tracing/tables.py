"""Interpolation and sorting, where the position decides which elements are read."""

import math
from typing import Any

import numpy as np

from ensemblemcmc.targets.gradients.tracing import routines
from ensemblemcmc.targets.gradients.tracing.tracer import Tracer, tracers_in

MOST_COMPARISONS = 20_000  # up to here, trying every interval costs less than calling NumPy


def _run(routine: Any, *inputs: Any) -> Tracer:
    """A routine on flattened inputs, whose result is shaped like the last."""
    recorder = tracers_in(inputs)[0].recorder
    lifted = [recorder.lift(x) for x in inputs]
    nodes = tuple(recorder.node(x.reshape(-1)) for x in lifted)
    node = recorder.graph.routine(routine, nodes, nodes[-1].shape)
    return recorder.lift(Tracer(recorder, node).reshape(lifted[-1].shape))


def _rows(edges: Tracer, x: Tracer, *columns: Any) -> list[Any]:
    """Each column's entry for the interval that holds x. The outer intervals have no end."""
    columns, inner = tuple(map(x.recorder.lift, columns)), edges[1:-1]
    if x.node.is_constant and edges.node.is_constant:
        at = routines.search(np.asarray(inner), np.asarray(x))
        return [column[at] for column in columns]
    if x.size * edges.size > MOST_COMPARISONS:
        found = _run(routines.search, inner, x)
        return [_run(routines.gather, column, found) for column in columns]
    points = x[..., None]
    inside = (points >= np.append(-math.inf, inner)) & (points < np.append(inner, math.inf))
    return [np.sum(np.where(inside, column, 0.0), -1) for column in columns]


def interpolate(x: Any, xp: Any, fp: Any) -> Any:
    recorder = tracers_in((x, xp, fp))[0].recorder
    x, xp, fp = map(recorder.lift, (x, xp, fp))
    points = recorder.lift(np.minimum(np.maximum(x, xp[0]), xp[-1]))
    start, height, slope = _rows(xp, points, xp[:-1], fp[:-1], np.diff(fp) / np.diff(xp))
    return height + slope * (points - start)


def piecewise_polynomial(spline: Any, x: Tracer) -> Any:
    """A `scipy.interpolate.PPoly`, such as a cubic spline."""
    if spline.c.ndim != 2 or spline.extrapolate == "periodic" or spline.x[0] > spline.x[-1]:
        raise ValueError("only splines of one curve on rising knots are, unless periodic")
    start, result, *others = _rows(x.recorder.lift(spline.x), x, spline.x[:-1], *spline.c)
    for coefficient in others:
        result = result * (x - start) + coefficient
    if spline.extrapolate:
        return result
    return np.where((x >= spline.x[0]) & (x <= spline.x[-1]), result, np.nan)


def sort(a: Tracer) -> Any:
    if a.ndim != 1:
        raise ValueError("only one axis is supported")
    return _run(routines.gather, a, _run(routines.order, a))
