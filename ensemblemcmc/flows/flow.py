"""A normalizing flow: an invertible map from a standard normal, and the density that it gives."""

import dataclasses
import os
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.checks import whole_number
from ensemblemcmc.flows.architecture import Architecture
from ensemblemcmc.flows.lanes import zeros
from ensemblemcmc.flows.passes import FORWARD, INVERSE, Workspace
from ensemblemcmc.flows.standardization import as_finite, as_frame, as_points
from ensemblemcmc.flows.tiles import carry_rows, log_normal
from ensemblemcmc.rng.keys import Seed, substream
from ensemblemcmc.storage.records import RecordFile

_RECORD_KIND, _RECORD_VERSION = "flow", 1
_ROWS_PER_CALL = 4096  # so that Ctrl-C is heard


class Flow:
    """position = location + scale @ couplings(latent), for a standard normal latent point.

    A flow never changes: fits return a new one. Make one with `realnvp` or `spline_flow`. Its
    methods take one point or an array of shape (..., dim).
    """

    def __init__(
        self,
        architecture: Architecture,
        parameters: ArrayLike,
        location: ArrayLike,
        scale: ArrayLike,
    ) -> None:
        parameters = as_finite("parameters", parameters)
        if parameters.shape != (architecture.size,):
            raise ValueError(
                f"{architecture} takes {architecture.size} parameters, not shape {parameters.shape}"
            )
        self.architecture, self.dim = architecture, architecture.dim
        self.location, self.scale = as_frame(self.dim, location, scale)
        self.parameters = zeros(architecture.size)
        self.parameters[:] = parameters
        for array in self.parameters, self.location, self.scale:
            array.flags.writeable = False
        self._local = threading.local()

    def forward(self, latents: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Positions, and log |d position / d latent|."""
        return self.carry(FORWARD, as_points("latents", latents, self.dim))

    def inverse(self, positions: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Latent points, and log |d latent / d position|."""
        return self.carry(INVERSE, as_points("positions", positions, self.dim))

    def log_density(self, positions: ArrayLike) -> np.ndarray:
        latents, log_dets = self.inverse(positions)
        densities = log_normal(np.einsum("...i,...i", latents, latents), self.dim) + log_dets
        return np.fmax(densities, -np.inf)  # NaN comes only of overflow, far out

    def sample(self, count: int, rng: Seed = None) -> np.ndarray:
        """Independent draws, of shape (count, dim). A generator is advanced."""
        latents = as_generator(rng).standard_normal((whole_number("count", count), self.dim))
        return self.carry(FORWARD, latents)[0]

    def replace(
        self,
        *,
        parameters: ArrayLike | None = None,
        location: ArrayLike | None = None,
        scale: ArrayLike | None = None,
    ) -> Self:
        return type(self)(
            self.architecture,
            self.parameters if parameters is None else parameters,
            self.location if location is None else location,
            self.scale if scale is None else scale,
        )

    def workspace(self, parameters: np.ndarray | None = None) -> Workspace:
        """For compiled code. It runs on `parameters`, if given, which an optimizer may change."""
        parameters = self.parameters if parameters is None else parameters
        return Workspace(self.architecture.plan, parameters, self.location, self.scale)

    def own_workspace(self) -> Workspace:
        """This thread's workspace, for calls that leave nothing in it."""
        if not hasattr(self._local, "workspace"):
            self._local.workspace = self.workspace()
        return self._local.workspace

    def to_record(self) -> dict[str, Any]:
        """As numbers and arrays, which `storage` and a result's metadata can keep."""
        arrays = {"parameters": self.parameters, "location": self.location, "scale": self.scale}
        return {"architecture": dataclasses.asdict(self.architecture)} | arrays

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        if missing := {"architecture", "parameters", "location", "scale"} - set(record):
            raise ValueError(
                f"this is not a flow's record, for it lacks {', '.join(sorted(missing))}. Pass "
                'what to_record gave, or result.metadata["flow"]'
            )
        architecture = Architecture(**record["architecture"])
        return cls(architecture, record["parameters"], record["location"], record["scale"])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an HDF5 file. It replaces an earlier flow, but never a file of another kind."""
        RecordFile(path, _RECORD_KIND, _RECORD_VERSION).save(self.to_record())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read what `save` wrote. No code is run from the file."""
        return cls.from_record(RecordFile(path, _RECORD_KIND, _RECORD_VERSION).load())

    def __reduce__(self) -> Any:
        return type(self).from_record, (self.to_record(),)

    def __repr__(self) -> str:
        return repr(self.architecture).replace("Architecture", "Flow")

    def carry(self, direction: int, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`forward` or `inverse` in place and unchecked, for a contiguous float64 array."""
        workspace, rows = self.own_workspace(), points.reshape(-1, self.dim)
        log_dets = np.empty(len(rows))
        for start in range(0, len(rows), _ROWS_PER_CALL):
            part = slice(start, start + _ROWS_PER_CALL)
            carry_rows(workspace.tile, direction, rows[part], log_dets[part])
        return points, log_dets.reshape(points.shape[:-1])[()]


class Fit(NamedTuple):
    flow: Flow
    losses: np.ndarray  # one for each step
    evaluations: int  # of the target


def realnvp(
    dim: int,
    layers: int | None = None,
    *,
    hidden: Sequence[int] = (16, 16),
    autoregressive: bool = False,
    location: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
) -> Flow:
    """A flow that shifts and scales, as in Dinh, Sohl-Dickstein and Bengio (2017).

    It starts as the Gaussian of this `location` and `scale`: one standard deviation, one for each
    coordinate, or the Cholesky factor of a covariance. By default it has enough `layers` for every
    coordinate to act on every other.
    """
    return _new_flow(dim, layers, hidden, 0, autoregressive, location, scale)


def spline_flow(
    dim: int,
    layers: int | None = None,
    *,
    bins: int = 8,
    hidden: Sequence[int] = (16, 16),
    autoregressive: bool = False,
    location: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
) -> Flow:
    """Like `realnvp`, with a rational-quadratic spline before each scale and shift."""
    bins = whole_number("bins", bins, minimum=2)
    return _new_flow(dim, layers, hidden, bins, autoregressive, location, scale)


def as_generator(rng: Seed) -> np.random.Generator:
    return rng if isinstance(rng, np.random.Generator) else substream(rng)


def require_flow(flow: object, dim: int | None = None) -> None:
    if not isinstance(flow, Flow):
        hint = ": pass the fit's `.flow`" if hasattr(flow, "flow") else ""
        raise TypeError(f"flow must be one such as realnvp(dim), not {type(flow).__name__}{hint}")
    if dim not in (None, flow.dim):
        raise ValueError(f"the flow has {flow.dim} dimensions, but the positions have {dim}")


def _new_flow(
    dim: int, layers: int | None, hidden: Any, bins: int, autoregressive: bool, *frame: ArrayLike
) -> Flow:
    if layers is None:
        digits = (whole_number("dim", dim, minimum=1) - 1).bit_length()
        layers = 2 if autoregressive else 2 * max(digits, 2)
    architecture = Architecture(dim, layers, hidden, bins, autoregressive)
    return Flow(architecture, architecture.initial_parameters(substream(0)), *frame)
