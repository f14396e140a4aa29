"""A flow as an independence proposal, guarded against what the flow has missed."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.checks import finite_number, whole_number
from ensemblemcmc.compiling.callbacks import bind
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.ensemble.moves.student_density import log_height
from ensemblemcmc.flows.flow import Flow, as_generator, realnvp, require_flow
from ensemblemcmc.flows.lanes import LANES, zeros
from ensemblemcmc.flows.passes import FORWARD, INVERSE, Tile, carry
from ensemblemcmc.flows.standardization import as_points
from ensemblemcmc.flows.tiles import gather, log_normal, squared_radius
from ensemblemcmc.rng.keys import Seed
from ensemblemcmc.targets.bounds import Bounds, as_bounds, constrain, contains, unconstrain

#: A draw takes a normal for each coordinate, a uniform to choose a component, and two for a radius.
UNIFORMS = 3
_DOF = 4  # of both t distributions: twice the number of uniforms for the radius
_TAIL_SHARE = 0.05
HULL_SCALE = 2.0
_NUMBERS_PER_CALL = 2**13


class FlowProposal:
    """A mixture of the flow, its heavy-tailed twin, and two Student t distributions.

    The twin starts from a latent t distribution, and frees chains from tails that the flow makes
    too thin. The other two split a share `defence` of the draws. The hull has the flow's location
    and twice its scale, and reaches past edges that the flow has learned too early. The broad part
    keeps every mode within `scale` of `location` in play, and is by default a second hull.

    With `bounds`, the flow and the broad part are in free coordinates, and all draws are inside.
    """

    def __init__(
        self,
        flow: Flow,
        *,
        defence: float = 0.03,
        location: ArrayLike | None = None,
        scale: ArrayLike | None = None,
        bounds: Any = None,
    ) -> None:
        require_flow(flow)
        finite_number("defence", defence, at_least=0, at_most=1)
        self.flow, self.dim, self.defence = flow, flow.dim, float(defence)
        self.bounds = bounds if isinstance(bounds, Bounds) else as_bounds(bounds, self.dim)
        if len(self.bounds.lower) != self.dim:
            raise ValueError(f"the bounds do not have the flow's {self.dim} dimensions")
        location = flow.location if location is None else location
        scale = HULL_SCALE * flow.scale if scale is None else scale
        self.broad = realnvp(self.dim, 0, location=location, scale=scale)

    def with_flow(self, flow: Flow) -> Self:
        """The same defence and bounds around another flow."""
        require_flow(flow, self.dim)
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), flow=flow)
        return twin

    def sample(self, count: int, rng: Seed = None) -> np.ndarray:
        """Independent draws, of shape (count, dim). A generator is advanced."""
        return Proposer(self).draw(whole_number("count", count), as_generator(rng))

    def log_density(self, positions: ArrayLike) -> np.ndarray:
        points = as_points("positions", positions, self.dim)
        return Proposer(self).measure(points.reshape(-1, self.dim)).reshape(points.shape[:-1])[()]

    def __repr__(self) -> str:
        return f"FlowProposal({self.flow}, defence={self.defence})"


class Desk(NamedTuple):
    """The rows that a proposer works on, and the handles of its two callbacks."""

    points: np.ndarray
    uniforms: np.ndarray
    densities: np.ndarray
    draw: int  # (0, rows) turns standard normal `points` and `uniforms` into draws
    measure: int  # (0, rows) fills `densities`, and spoils `points`


class Proposer:
    """A proposal at work, for one thread at a time."""

    def __init__(self, proposal: FlowProposal, rows: int | None = None) -> None:
        dim, defence = proposal.dim, proposal.defence
        rows = rows or max(LANES, _NUMBERS_PER_CALL // dim // LANES * LANES)
        self._proposal, self._parameters = proposal, zeros(len(proposal.flow.parameters))
        self._parameters[:] = proposal.flow.parameters
        own = proposal.flow
        wide = proposal.broad.replace(location=own.location, scale=HULL_SCALE * own.scale)
        self._workspaces = (
            own.workspace(self._parameters),
            wide.workspace(),
            proposal.broad.workspace(),
        )
        shares = defence, (1 - defence) * _TAIL_SHARE, (1 - defence) * (1 - _TAIL_SHARE)
        flow, hull, broad = (workspace.tile for workspace in self._workspaces)
        mixture = _Mixture(flow, hull, broad, *shares, log_height(_DOF, dim))
        arrays = np.zeros((rows, dim)), np.zeros((rows, UNIFORMS)), np.zeros(rows)
        data = mixture, proposal.bounds, *arrays
        self._draw, self._measure = bind(_draw, *data), bind(_measure, *data)
        self.desk = Desk(*arrays, self._draw.handle, self._measure.handle)

    def following(self, proposal: FlowProposal) -> "Proposer":
        """A proposer for `proposal`: this one, if only the flow's parameters differ."""
        old, new = self._proposal.flow, proposal.flow
        if proposal is not self._proposal:
            if not (
                proposal.broad is self._proposal.broad
                and old.architecture == new.architecture
                and np.array_equal(old.location, new.location)
                and np.array_equal(old.scale, new.scale)
            ):
                return Proposer(proposal)
            self._parameters[:], self._proposal = new.parameters, proposal
        return self

    def draw(self, count: int, generator: np.random.Generator) -> np.ndarray:
        desk = self.desk
        draws = np.empty((count, desk.points.shape[1]))
        for start in range(0, count, len(desk.points)):
            rows = min(len(desk.points), count - start)
            generator.standard_normal(out=desk.points[:rows])
            generator.random(out=desk.uniforms[:rows])
            self._draw(0, rows)
            draws[start : start + rows] = desk.points[:rows]
        return draws

    def measure(self, points: np.ndarray) -> np.ndarray:
        """The log density at rows of points: -inf where they are not finite, or out of bounds."""
        desk, densities = self.desk, np.empty(len(points))
        for start in range(0, len(points), len(desk.points)):
            rows = min(len(desk.points), len(points) - start)
            desk.points[:rows] = points[start : start + rows]
            self._measure(0, rows)
            densities[start : start + rows] = desk.densities[:rows]
        return densities


def require_proposal(proposal: object, dim: int | None = None) -> None:
    if not isinstance(proposal, FlowProposal):
        raise TypeError(f"proposal must be a FlowProposal(flow), not {type(proposal).__name__}")
    require_flow(proposal.flow, dim)


class _Mixture(NamedTuple):
    flow: Tile
    hull: Tile
    broad: Tile
    defence: float
    tail_share: float
    core_share: float
    log_height: float  # of the standard t distribution


@jitable
def _draw(
    _: int, rows: int, mixture: _Mixture, bounds: Bounds, points: Any, uniforms: Any, __: Any
) -> int:
    tiles = mixture.broad, mixture.hull, mixture.flow
    for row in range(rows):
        if uniforms[row, 0] < mixture.defence + mixture.tail_share:
            chi_squared = -2 * math.log((1 - uniforms[row, 1]) * (1 - uniforms[row, 2]))
            for i in range(points.shape[1]):
                points[row, i] *= math.sqrt(_DOF / chi_squared)
    for start in range(0, rows, LANES):
        count = _carry_all(tiles, FORWARD, points, start, rows)
        for lane in range(count):
            point, choice = points[start + lane], uniforms[start + lane, 0]
            images = tiles[
                int(choice >= mixture.defence / 2) + int(choice >= mixture.defence)
            ].points
            for i in range(len(point)):
                point[i] = images[i, lane]
            constrain(bounds, point, point)
    return 0


@jitable
def _measure(
    _: int, rows: int, mixture: _Mixture, bounds: Bounds, points: Any, __: Any, densities: Any
) -> int:
    flow, hull, broad, dim = mixture.flow, mixture.hull, mixture.broad, points.shape[1]
    for row in range(rows):
        point = points[row]
        densities[row] = (
            -unconstrain(bounds, point, point) if contains(bounds, point) else -math.inf
        )
    for start in range(0, rows, LANES):
        count = _carry_all((broad, hull, flow), INVERSE, points, start, rows)
        for lane in range(count):
            core = log_normal(squared_radius(flow, lane), dim) + flow.log_dets[lane]
            tail = _log_student(mixture, flow, lane)
            near, far = _log_student(mixture, hull, lane), _log_student(mixture, broad, lane)
            if math.isnan(tail):  # the flow overflowed
                core = tail = -math.inf
            top = max(core, tail, near, far)
            total = mixture.core_share * math.exp(core - top)
            total += mixture.tail_share * math.exp(tail - top)
            total += mixture.defence / 2 * (math.exp(near - top) + math.exp(far - top))
            density = densities[start + lane] + top + math.log(total)
            densities[start + lane] = density if density < math.inf else -math.inf
    return 0


@jitable
def _carry_all(
    tiles: tuple[Tile, ...], direction: int, points: np.ndarray, start: int, stop: int
) -> int:
    count = 0
    for tile in tiles:
        count = gather(points, start, stop, tile.points)
        carry(tile, direction)
    return count


@jitable
def _log_student(mixture: _Mixture, tile: Tile, lane: int) -> float:
    """The log density of a point that was carried back to a standard t distribution."""
    decay = (_DOF + len(tile.points)) / 2 * math.log(1 + squared_radius(tile, lane) / _DOF)
    return mixture.log_height - decay + tile.log_dets[lane]
