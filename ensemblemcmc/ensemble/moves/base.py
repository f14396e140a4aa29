"""The two ways to write a move: as a Python method, or as a kernel that compiles."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.compiling.callbacks import bind_python
from ensemblemcmc.ensemble.schedule import PYTHON_MOVE
from ensemblemcmc.ensemble.stages import Stages, bind_stage, decide_group, proposal_stage, submit
from ensemblemcmc.ensemble.workspace import Workspace, address_of, running_transition
from ensemblemcmc.rng.generators import StreamGenerator
from ensemblemcmc.rng.streams import Stream


class BaseMove(ABC):
    """Updates each of `groups` groups of walkers in turn, while the others hold still."""

    groups: ClassVar[int] = 2
    #: Whether proposing calls the user's Python code, which may edit what the target reads.
    calls_python: ClassVar[bool] = False

    def minimum_walkers(self, dim: int) -> int:
        return max(2 * dim, 4)

    def require_fit(self, walkers: int, dim: int, dtype: np.dtype) -> None:
        """Raise unless the move can run on such an ensemble."""
        if walkers < (least := max(self.minimum_walkers(dim), self.groups)):
            raise ValueError(
                f"{self} needs at least {least} walkers in {dim} dimensions, but has {walkers}"
            )

    @abstractmethod
    def stages(self, work: Workspace) -> Stages:
        """The callbacks that update a group of `work`."""


class Move(BaseMove):
    """A move written in plain Python. Subclass it and define `propose`."""

    calls_python = True

    @abstractmethod
    def propose(
        self, rng: np.random.Generator, position: np.ndarray, complement: np.ndarray
    ) -> tuple[ArrayLike, float]:
        """Return a candidate and log q(position | candidate) - log q(candidate | position).

        `complement` holds the walkers outside this one's group, and is read-only. Draw from `rng`
        alone. A candidate or factor that is not finite is rejected without a target call.
        """

    def stages(self, work: Workspace) -> Stages:
        sweep, positions, generator = work.sweep, work.walkers.positions, StreamGenerator()

        def propose_group(group: int, _: int) -> int:
            (key, step), transition = address_of(sweep), running_transition(work)
            members = slice(*sweep.edges[group : group + 2])
            complement = positions[np.delete(sweep.order, members)]
            complement.flags.writeable = False
            length = 0
            for row in sweep.order[members].tolist():
                rng = generator.at(Stream(key, sweep.walker_ids[row], step, PYTHON_MOVE))
                proposal = self.propose(rng, positions[row].copy(), complement)
                transition.candidates[row], log_hastings = self._checked(proposal, positions[row])
                length = submit(work, transition, row, log_hastings, length)
            return length

        return Stages(bind_python(propose_group), bind_stage(decide_group, work))

    def _checked(self, proposal: Any, position: np.ndarray) -> tuple[np.ndarray, float]:
        is_pair = isinstance(proposal, tuple) and len(proposal) == 2
        if not is_pair or np.shape(proposal[0]) != position.shape or np.ndim(proposal[1]):
            raise TypeError(
                f"{type(self).__name__}.propose must return (candidate, log_hastings): an array "
                f"of shape {position.shape} and a number. It returned {proposal!r:.200}"
            )
        return proposal[0], float(proposal[1])


class Layout(NamedTuple):
    """The ensemble that a kernel is made for. Its arrays come from `xp`: NumPy or CuPy."""

    walkers: int
    dim: int
    dtype: np.dtype
    xp: Any = np

    @classmethod
    def of(cls, positions: np.ndarray, xp: Any = np) -> "Layout":
        return cls(len(positions), positions.shape[1], positions.dtype, xp)


class Kernel(NamedTuple):
    """A move's mathematics, as jitable functions that allocate nothing.

    `propose(parameters, walker, complement)` fills `walker.candidate` and returns the log Hastings
    factor, or DEGENERATE. Before each group, each `phase(parameters, complement, lane, lanes)` is
    called for every lane in range(lanes), perhaps concurrently, and does that share of its work.
    """

    propose: Callable[..., float]
    parameters: Any  # a number, an array, or a tuple of them
    phases: tuple[Callable[..., None], ...] = ()


class KernelMove(BaseMove):
    """A move that runs in compiled code. Subclass it and define `kernel`."""

    @abstractmethod
    def kernel(self, layout: Layout) -> Kernel: ...

    def stages(self, work: Workspace) -> Stages:
        propose, parameters, phases = self.kernel(Layout.of(work.walkers.positions))
        stage = proposal_stage(propose, tuple(phases))
        return Stages(bind_stage(stage, work, parameters), bind_stage(decide_group, work))


def require_above(name: str, value: float, floor: float, dtype: Any = np.float64) -> None:
    """Raise unless a setting is finite and above `floor` once it is rounded to `dtype`."""
    with np.errstate(over="ignore"):
        rounded = np.dtype(dtype).type(value)
    if not floor < rounded < np.inf:
        rounding = "" if float(rounded) == value else f", which is {rounded} in {np.dtype(dtype)}"
        raise ValueError(f"{name} must be finite and above {floor}, got {value}{rounding}")
