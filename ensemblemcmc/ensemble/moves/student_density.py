"""A fixed mixture of Student t distributions on a chart: what three moves propose from."""

import math
from typing import NamedTuple

import numpy as np

from ensemblemcmc.compiling.jit import jitable, jitable_outlined
from ensemblemcmc.ensemble.moves.chart import Chart, from_chart, to_chart
from ensemblemcmc.ensemble.moves.geometry import dot
from ensemblemcmc.ensemble.update import DEGENERATE, Walker
from ensemblemcmc.rng.streams import Random, fill_normal, normal, uniform
from ensemblemcmc.targets.bounds import contains

# A walker's draws: one for the component, one normal for each coordinate, then the gamma variate's.
_COMPONENT_DRAW, _FIRST_NORMAL_DRAW = 0, 1


class Students(NamedTuple):
    """The arrays are float64, and those of the components have one row for each."""

    chart: Chart
    weights: np.ndarray
    means: np.ndarray
    choleskys: np.ndarray
    dofs: np.ndarray
    log_heights: np.ndarray  # of each weighted component, at its mean
    # Scratch, with one row for each walker.
    points: np.ndarray
    whites: np.ndarray
    shares: np.ndarray


def log_height(dof: float, dim: int) -> float:
    """The log density of a standard t distribution at its centre."""
    return math.lgamma((dof + dim) / 2) - math.lgamma(dof / 2) - dim / 2 * math.log(dof * math.pi)


@jitable_outlined
def log_density(students: Students, row: int, position: np.ndarray) -> float:
    """Also leaves in the walker's scratch its chart point, and each component's relative share."""
    if not contains(students.chart.bounds, position):
        return DEGENERATE
    point, shares = students.points[row], students.shares[row]
    log_jacobian, largest, total = 0.0, -math.inf, 0.0
    for i in range(len(point)):
        point[i], log_slope = to_chart(students.chart, i, np.float64(position[i]))
        log_jacobian += log_slope
    for k in range(len(shares)):
        dof = students.dofs[k]
        decay = (dof + len(point)) / 2 * math.log1p(squared_radius(students, row, k) / dof)
        shares[k] = students.log_heights[k] - decay
        largest = max(largest, shares[k])
    for k in range(len(shares)):
        shares[k] = math.exp(shares[k] - largest)
        total += shares[k]
    return largest + math.log(total) - log_jacobian


@jitable
def squared_radius(students: Students, row: int, component: int) -> float:
    """The squared Mahalanobis distance of the walker's chart point."""
    point, white = students.points[row], students.whites[row]
    mean, cholesky = students.means[component], students.choleskys[component]
    for i in range(len(point)):
        white[i] = (point[i] - mean[i] - dot(cholesky[i], white, i)) / cholesky[i, i]
    return dot(white, white, len(point))


@jitable
def pick_component(walker: Walker, weights: np.ndarray) -> int:
    total = 0.0
    for k in range(len(weights)):
        total += weights[k]
    place, component = total * uniform(walker.random, _COMPONENT_DRAW), 0
    while component < len(weights) - 1 and place >= weights[component]:
        place -= weights[component]
        component += 1
    return component


@jitable_outlined
def draw(
    students: Students, walker: Walker, component: int, memory: float, spread: float, dof: float
) -> None:
    """Set the candidate to mean + memory (point - mean) + noise, for the walker's chart point.

    The noise is the component's Gaussian times sqrt(`spread` / a chi-squared variate of `dof`).
    """
    point, white = students.points[walker.row], students.whites[walker.row]
    mean, cholesky = students.means[component], students.choleskys[component]
    fill_normal(walker.random, _FIRST_NORMAL_DRAW, white)
    size = math.sqrt(spread / (2 * _gamma(walker.random, _FIRST_NORMAL_DRAW + len(point), dof / 2)))
    for i in range(len(point)):
        offset = memory * (point[i] - mean[i]) + size * dot(cholesky[i], white, i + 1)
        walker.candidate[i] = from_chart(students.chart, i, mean[i] + offset)


@jitable
def _gamma(random: Random, draw: int, shape: float) -> float:
    """By the rejection method of Marsaglia and Tsang (2000), from draws `draw` onwards."""
    factor = 1.0
    if shape < 1:
        factor = (1 - uniform(random, draw)) ** (1 / shape)
        shape, draw = shape + 1, draw + 1
    mode = shape - 1 / 3
    while True:
        deviate = normal(random, draw)
        cube = (1 + deviate / math.sqrt(9 * mode)) ** 3
        if cube > 0:
            log_chance = deviate * deviate / 2 + mode * (1 - cube + math.log(cube))
            if math.log(1 - uniform(random, draw + 1)) < log_chance:
                return factor * mode * cube
        draw += 2
