"""What drivers are asked for, and what they return. Everything here is on the host and pickles."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.gradient.kernels.base import Kernel
from ensemblemcmc.gradient.transformations.base import Transformation
from ensemblemcmc.gradient.workspace import (
    ACCEPTANCE,
    DIVERGING,
    ENERGY,
    EVALUATIONS,
    STEP_SIZE,
    TREE_DEPTH,
    Workspace,
)
from ensemblemcmc.reporting import shown
from ensemblemcmc.targets.outside import Outside

#: What to keep of each draw. The number is that of the vectors: `LATENT` includes the gradient.
NOTHING, POSITIONS, LATENT = range(3)

#: From the kernel's side to the target's. There is at least one.
Layers = tuple[Transformation, ...]


class State(NamedTuple):
    """A row for each chain, in the coordinates that kernels see."""

    latent: np.ndarray
    gradients: np.ndarray
    values: np.ndarray
    momenta: np.ndarray


class Order(NamedTuple):
    kernel: Kernel
    layers: Layers
    first_step: int
    draws: int
    thin: int
    keep: int


class Stepping(NamedTuple):
    """A row for each chain. Rows of `tuning` are empty unless the step sizes are being tuned."""

    step_sizes: np.ndarray
    tuning: np.ndarray


class Output(NamedTuple):
    vectors: np.ndarray  # (draws, chains, keep, dim)
    reports: np.ndarray  # (draws, chains, REPORT_LENGTH)

    @property
    def length(self) -> int:
        return len(self.reports)

    def part(self, start: int, stop: int | None = None) -> "Output":
        return Output(self.vectors[start:stop], self.reports[start:stop])


class Driver(ABC):
    """Evaluates one target, with or without its gradient. It holds nothing of the chains' state.

    Where the target raises a domain error, its value is NaN and `outside` is told.
    """

    @abstractmethod
    def evaluate(
        self, layers: Layers, latent: np.ndarray, outside: Outside | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The values and gradients at rows of latent points. With no `outside`, errors pass."""

    @abstractmethod
    def run(
        self, order: Order, state: State, stepping: Stepping, out: Output, outside: Outside
    ) -> tuple[State, Stepping]:
        """Fill `out`, and return what comes after it. The other arguments are left unchanged."""


@jitable
def add_report(total: Any, work: Workspace, evaluations: Any, thin: int) -> None:
    """Count one transition into the report of the draw that it leads to."""
    report = work.report
    total[ACCEPTANCE] += report[ACCEPTANCE] / thin
    total[DIVERGING] += report[DIVERGING]
    total[EVALUATIONS] += evaluations
    total[ENERGY], total[TREE_DEPTH] = report[ENERGY], report[TREE_DEPTH]
    total[STEP_SIZE] = work.step_size[0]


def broken_gradient(position: np.ndarray) -> ValueError:
    return ValueError(
        f"the gradient is not finite at {shown(position)}, although the log density there is "
        "high. Chains cannot enter such a region, so the draws would be wrong. "
        "Look for 0 * inf, or a square root or logarithm at or below zero, in the gradient"
    )
