"""The interface of a kernel."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ensemblemcmc.checks import finite_number
from ensemblemcmc.gradient.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class Kernel(ABC):
    """The settings of a transition. Kernels see only the coordinates that transformations give.

    Args:
        step_size: one for all chains or one for each. None leaves it to the warm-up.
        target_acceptance: the mean acceptance probability that the warm-up aims for.
    """

    step_size: float | tuple[float, ...] | None = None
    target_acceptance: float = 0.8

    needs_gradient: ClassVar[bool] = True
    #: What it reports besides "acceptance_rate", "diverging", "n_steps" and "step_size".
    statistics: ClassVar[tuple[str, ...]] = ()
    #: What the user should know about the draws, in whole sentences.
    notes: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        finite_number("target_acceptance", self.target_acceptance, above=0, below=1)
        if self.step_size is not None:
            sizes = np.ravel(self.step_size).tolist()
            for size in sizes:
                finite_number("step_size", size, above=0)
            object.__setattr__(self, "step_size", sizes[0] if len(sizes) == 1 else tuple(sizes))

    @abstractmethod
    def program(self, work: Workspace) -> tuple[Any, ...]:
        """A jitable transition, as `workspace` describes it, and then its settings and scratch.

        A `Callback` among them arrives as its handle.
        """

    @property
    def runs_in_lockstep(self) -> bool:
        """Whether the transition has no branch, so that it can advance many chains at once."""
        return True

    @property
    def is_hamiltonian(self) -> bool:
        return "energy" in self.statistics

    @property
    def wants_preconditioner(self) -> bool:
        return True

    def first_step_size(self, dim: int) -> float:
        """About right for a standard normal."""
        return dim**-0.25

    @property
    def largest_step_size(self) -> float:
        return math.inf

    def for_exploring(self) -> "Kernel":
        """The kernel for the start of the warm-up, while the coordinates are still poor."""
        return self.for_tuning()

    def for_tuning(self) -> "Kernel":
        """The kernel for the rest of the warm-up, whose step size this one takes over."""
        return self

    def for_drawing(self, lengths: np.ndarray) -> "Kernel":
        """The kernel for after a warm-up, whose last transitions had these lengths.

        A length is the steps times the step size. The shape is (transitions, chains).
        """
        return self

    def for_whitened(self) -> "Kernel":
        """This kernel, for coordinates in which the target is roughly a standard normal."""
        return self

    def step_sizes(self, chains: int) -> np.ndarray:
        if self.step_size is None:
            raise ValueError(
                f"this {type(self).__name__} has no step size. Give it one, or use the kernel "
                "that warm_up returns"
            )
        if np.size(self.step_size) not in (1, chains):
            raise ValueError(f"there are {np.size(self.step_size)} step sizes for {chains} chains")
        return np.full(chains, self.step_size, float)


def require_kernel(kernel: object) -> None:
    if not isinstance(kernel, Kernel):
        raise TypeError(f"kernel must be one such as gradient.NUTS(), not {kernel!r}")
