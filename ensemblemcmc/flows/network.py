"""The small network that tells a coupling what to do, and its derivatives.

Its units are rows of one array: a constant one and the inputs, then each hidden layer, then the
outputs. Layer `k` is rows `edges[k]` to `edges[k + 1]`, and reads every row before it. So the
outputs see the inputs directly, and correlations and funnels need no hidden unit. Layers are padded
to a multiple of eight rows, and weights are stored in squares of eight inputs by eight outputs.
"""

import math
from typing import NamedTuple

import numpy as np

from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.flows.lanes import (
    LANES,
    Lanes,
    Rows,
    add_product,
    add_transposed_product,
    clip,
    transpose,
)

_LINEAR_REACH, _FURTHER_REACH = 12.0, 6.0


class Units(NamedTuple):
    values: Rows
    slopes: Rows  # the derivative of each value by the sum that feeds it
    adjoints: Rows  # the derivative of the objective by each value


@jitable
def set_input(units: Units, index: int, value: Lanes) -> None:
    """Large inputs level off, since a scale that grows exponentially with a heavy tail is wild."""
    core = clip(value, _LINEAR_REACH)
    shrink = _FURTHER_REACH / (_FURTHER_REACH + abs(value - core))
    units.values[1 + index] = core + (value - core) * shrink
    units.slopes[1 + index] = shrink * shrink


@jitable
def input_adjoint(units: Units, index: int) -> Lanes:
    return units.adjoints[1 + index] * units.slopes[1 + index]


@jitable
def propagate(edges: np.ndarray, weights: Rows, units: Units) -> None:
    """From the inputs, fill the hidden units and the outputs, which have no activation."""
    values, layers = units.values, len(edges) - 1
    for layer in range(layers):
        start, stop = edges[layer], edges[layer + 1]
        for row in range(start, stop):
            values[row] = 0.0
        for target in range(start, stop, LANES):
            for source in range(0, start, LANES):
                add_transposed_product(values + target, weights + source, values + source)
            weights = weights + start
        if layer < layers - 1:
            for row in range(start, stop):
                # The shape of GELU, with an algebraic sigmoid in place of the normal distribution.
                total = values[row]
                shrink = 1.0 / math.sqrt(1.0 + total * total)
                half_sine = 0.5 * total * shrink
                values[row] = total * (0.5 + half_sine)
                units.slopes[row] = 0.5 + half_sine * (1.0 + shrink * shrink)


@jitable
def back_propagate(
    edges: np.ndarray, weights_end: Rows, units: Units, gradient_end: Rows, learning: bool
) -> None:
    """From the outputs' adjoints, fill the inputs'. If `learning`, add to the weights' gradient."""
    values, slopes, adjoints = units
    outputs, offset = edges[len(edges) - 1], 0
    for row in range(edges[len(edges) - 2]):
        adjoints[row] = 0.0
    for layer in range(len(edges) - 2, -1, -1):
        start, stop = edges[layer], edges[layer + 1]
        for row in range(start, stop):
            adjoints[row] *= slopes[row]
        for target in range(stop - LANES, start - 1, -LANES):
            offset -= start
            for source in range(0, start, LANES):
                add_product(adjoints + source, weights_end + (offset + source), adjoints + target)
            if learning:
                by_lane = adjoints + outputs
                transpose(by_lane, adjoints + target)
                for source in range(0, start, LANES):
                    add_product(gradient_end + (offset + source), values + source, by_lane)
