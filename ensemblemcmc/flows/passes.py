"""A flow's map and its derivatives, in either direction, for a tile of eight points.

They are compiled once, and everything else calls them through the handles in a `Tile`.
"""

import math
from typing import NamedTuple

import numpy as np

from ensemblemcmc.compiling.callbacks import bind, call
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.flows import spline
from ensemblemcmc.flows.architecture import NOTES, Plan
from ensemblemcmc.flows.lanes import (
    LANES,
    Lanes,
    Rows,
    clip,
    exp,
    log,
    rows_of,
    spread,
    where,
    zeros,
)
from ensemblemcmc.flows.network import Units, back_propagate, input_adjoint, propagate, set_input

FORWARD, INVERSE = 0, 1  # from latent points to positions, and back
_LARGEST_LOG_SCALE = 15.0
_INPUT, _SHAPED, _SLOPE, _BEND, _SCALE = range(NOTES)


class Tile(NamedTuple):
    """Eight points, one in each column, and the handles behind `carry` and `pull`."""

    points: np.ndarray  # (dim, LANES)
    log_dets: np.ndarray  # (LANES,)
    gradients: np.ndarray  # (dim, LANES)
    carry: int
    pull: int


@jitable
def carry(tile: Tile, direction: int) -> None:
    """Map `points` in place, and set `log_dets` to those of the map's Jacobians."""
    call(tile.carry, direction, 0)


@jitable
def pull(tile: Tile, direction: int, learning: bool) -> None:
    """Differentiate the map in `direction`, at the points last carried either way.

    `gradients` and `log_dets` hold an objective's derivatives by the map's outputs and by its log
    determinants. `gradients` becomes that by its inputs. If `learning`, the derivative by the
    parameters, summed over the tile, is added to the workspace's `gradient`.
    """
    call(tile.pull, direction, int(learning))


class Workspace:
    """What one thread needs to run a flow. It follows later changes to `parameters`."""

    def __init__(
        self, plan: Plan, parameters: np.ndarray, location: np.ndarray, factor: np.ndarray
    ) -> None:
        dim, units = len(location), int(plan.edges[:, -1].sum())
        points, log_dets, gradients = zeros(dim, LANES), zeros(LANES), zeros(dim, LANES)
        self.gradient = zeros(len(parameters))
        tape = zeros(3, units + LANES, LANES)
        tape[0, plan.couplings["unit"]] = tape[1] = 1
        notes = zeros(NOTES * int(plan.couplings["changed"].sum()), LANES)
        is_dense = bool(np.tril(factor, -1).any())
        log_volume = math.fsum(np.log(factor.diagonal()))
        frame = _Frame(location.copy(), factor.copy(), is_dense, log_volume)
        parameters = parameters.view()
        parameters.flags.writeable = False
        data = _Data(
            plan, frame, parameters, self.gradient, tape, notes, points, log_dets, gradients
        )
        self._callbacks = bind(_carry, data), bind(_pull, data)
        self.tile = Tile(points, log_dets, gradients, *(each.handle for each in self._callbacks))


class _Frame(NamedTuple):
    """position = location + factor @ (output of the last coupling)."""

    location: np.ndarray
    factor: np.ndarray  # lower triangular
    is_dense: bool
    log_volume: float


class _Data(NamedTuple):
    plan: Plan
    frame: _Frame
    parameters: np.ndarray
    gradient: np.ndarray
    tape: np.ndarray  # the three parts of `Units`
    notes: np.ndarray
    points: np.ndarray
    log_dets: np.ndarray
    gradients: np.ndarray


@jitable
def _carry(direction: int, _: int, data: _Data) -> int:
    plan, frame, points, inverse = data.plan, data.frame, rows_of(data.points), direction == INVERSE
    count, log_det = len(plan.couplings), spread(frame.log_volume)
    if inverse:
        for i in range(len(frame.location)):
            points[i] -= frame.location[i]
        _apply_factor(frame, points, inverse, False)
    for step in range(count):
        k = count - 1 - step if inverse else step
        coupling, coordinates, edges = plan.couplings[k], plan.coordinates[k], plan.edges[k]
        units = _units(data.tape, coupling.unit)
        for i in range(coupling.given):
            set_input(units, i, points[coordinates[i]])
        propagate(edges, rows_of(data.parameters) + coupling.start, units)
        for i in range(coupling.changed):
            row, notes = coordinates[coupling.given + i], rows_of(data.notes) + coupling.note
            outputs = _outputs(units, edges[len(edges) - 2], i, plan.bins)
            points[row], log_slope = _change(
                outputs, plan.bins, points[row], inverse, notes + i * NOTES
            )
            log_det += log_slope
    if not inverse:
        _apply_factor(frame, points, inverse, False)
        for i in range(len(frame.location)):
            points[i] += frame.location[i]
    rows_of(data.log_dets)[0] = -log_det if inverse else log_det
    return 0


@jitable
def _pull(direction: int, learning: int, data: _Data) -> int:
    plan, gradients, inverse = data.plan, rows_of(data.gradients), direction == INVERSE
    count, weight = len(plan.couplings), rows_of(data.log_dets)[0]
    if not inverse:
        _apply_factor(data.frame, gradients, inverse, True)
    for step in range(count):
        k = step if inverse else count - 1 - step
        coupling, coordinates, edges = plan.couplings[k], plan.coordinates[k], plan.edges[k]
        units = _units(data.tape, coupling.unit)
        for row in range(edges[len(edges) - 1] - LANES, edges[len(edges) - 1]):
            units.adjoints[row] = 0.0  # the padding
        for i in range(coupling.changed):
            row, notes = coordinates[coupling.given + i], rows_of(data.notes) + coupling.note
            outputs = _outputs(units, edges[len(edges) - 2], i, plan.bins)
            gradients[row] = _pull_change(
                outputs, plan.bins, gradients[row], weight, inverse, notes + i * NOTES
            )
        weights, gradient = rows_of(data.parameters), rows_of(data.gradient)
        back_propagate(
            edges, weights + coupling.stop, units, gradient + coupling.stop, learning > 0
        )
        for i in range(coupling.given):
            gradients[coordinates[i]] += input_adjoint(units, i)
    if inverse:
        _apply_factor(data.frame, gradients, inverse, True)
    return 0


@jitable
def _units(tape: np.ndarray, first: int) -> Units:
    """Adjoints are not kept, so all couplings share their rows."""
    rows, part = rows_of(tape), tape.shape[1]
    return Units(rows + first, rows + (part + first), rows + 2 * part)


@jitable
def _outputs(units: Units, first: int, index: int, bins: int) -> Units:
    """The units for one changed coordinate: its shift, its log scale and its spline's knots."""
    first += index * (3 * bins + 1 if bins else 2)
    return Units(units.values + first, units.slopes + first, units.adjoints + first)


@jitable
def _change(
    outputs: Units, bins: int, point: Lanes, inverse: bool, notes: Rows
) -> tuple[Lanes, Lanes]:
    """The image of one coordinate, and the log slope of the forward map."""
    shift, log_slope = outputs.values[0], clip(outputs.values[1], _LARGEST_LOG_SCALE)
    notes[_SCALE] = scale = exp(log_slope)
    before = after = (point - shift) / scale if inverse else point
    if bins:
        spline.make_positive(outputs.values + 2, outputs.slopes + 2, 3 * bins - 1)
        piece = spline.locate(outputs.values + 2, bins, before, inverse)
        after, notes[_SLOPE], notes[_BEND] = spline.evaluate(piece, before, inverse)
        log_slope += log(notes[_SLOPE])
    notes[_INPUT], notes[_SHAPED] = (after, before) if inverse else (before, after)
    return after if inverse else shift + scale * after, log_slope


@jitable
def _pull_change(
    outputs: Units, bins: int, adjoint: Lanes, weight: Lanes, inverse: bool, notes: Rows
) -> Lanes:
    """Fill the outputs' adjoints, and return that of the coordinate before `_change`."""
    scale = notes[_SCALE]
    slope, bend = (scale * notes[_SLOPE], notes[_BEND]) if bins else (scale, spread(0.0))
    if inverse:
        # By the implicit function theorem, the parameters then feel what the forward map would
        # pass them from the negated result and weight.
        result = (adjoint - weight * bend) / slope
        adjoint, weight = -result, -weight
    else:
        result = adjoint * slope + weight * bend
    by_log_scale = adjoint * scale * notes[_SHAPED] + weight
    outputs.adjoints[0] = adjoint
    outputs.adjoints[1] = where(abs(outputs.values[1]) < _LARGEST_LOG_SCALE, by_log_scale, 0.0)
    if bins:
        inside = abs(notes[_INPUT]) < spline.REACH
        adjoint, weight = where(inside, adjoint, 0.0), where(inside, weight, 0.0)
        piece = spline.locate(outputs.values + 2, bins, notes[_INPUT], False)
        by_input = adjoint * slope + weight * bend
        spline.differentiate(piece, bins, adjoint * scale, weight, by_input, outputs.adjoints + 2)
    return result


@jitable
def _apply_factor(frame: _Frame, rows: Rows, inverse: bool, transposed: bool) -> None:
    """Multiply by the factor, or its inverse, or the transpose of either."""
    factor, dim = frame.factor, len(frame.factor)
    for step in range(dim):
        i = step if transposed != inverse else dim - 1 - step
        start, stop = (i + 1, dim) if transposed else (0, i)
        rest = spread(0.0)
        for j in range(start, stop if frame.is_dense else start):
            rest += (factor[j, i] if transposed else factor[i, j]) * rows[j]
        rows[i] = (rows[i] - rest) / factor[i, i] if inverse else rows[i] * factor[i, i] + rest
