"""The warm-up: run an adaptation's windows on a set of chains."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ensemblemcmc.checks import whole_number
from ensemblemcmc.gradient.adaptation.base import Adaptation, StepSizeOnly, Window
from ensemblemcmc.gradient.adaptation.fisher import FisherLowRank
from ensemblemcmc.gradient.adaptation.stan import StanWindows
from ensemblemcmc.gradient.adaptation.step_size import start_tuning, tuned_step_sizes
from ensemblemcmc.gradient.chains import Block, Chains, Progress
from ensemblemcmc.gradient.drivers.base import LATENT, NOTHING, Output, Stepping
from ensemblemcmc.gradient.kernels.base import Kernel, require_kernel
from ensemblemcmc.gradient.transformations.linear import Linear
from ensemblemcmc.gradient.workspace import DIVERGING, EVALUATIONS, STEP_SIZE

# Stan's gain finds a step size that is off by orders of magnitude. Once it is near, a lower one
# wastes fewer steps, and ends closer to the target acceptance.
_SEARCHING_GAIN, _SETTLING_GAIN = 20.0, 4.0
_STEPS_TO_FIND = 16
_LARGEST_SMALL_CHANGE = 2.0
_STEPS_TO_JUDGE = 100
_LONGEST_USUAL_STEP = 1.2  # times the tuned one; the tuning also tries some that fail everywhere
_MOST_CAUTIOUS_TARGET = 0.95


def warm_up(
    chains: Chains,
    kernel: Kernel,
    steps: int = 1000,
    adaptation: Adaptation | None = None,
    progress: Progress | None = None,
) -> Kernel:
    """Advance the chains, set their preconditioner, and return `kernel` with its step sizes.

    A step size that the kernel already has is kept. If a settled window sees divergences, the
    target acceptance is raised for the rest, up to 0.95. `adaptation` is `FisherLowRank()` by
    default, `StanWindows(dense=True)` for a kernel without gradients, and `StepSizeOnly()` for one
    with a metric of its own.
    """
    warmup = WarmUp(chains, kernel, steps, adaptation)
    for block in warmup.blocks():
        if progress:
            progress(block.size)
    return warmup.kernel


class Stage(NamedTuple):
    """How far a warm-up has come, and what its finished windows have found."""

    window: int
    stepping: Stepping | None  # None until the window has begun
    step_sizes: np.ndarray | None  # None if they are to be sought afresh
    is_near: bool
    target_acceptance: float
    lengths: np.ndarray  # of the last window's transitions


class WarmUp:
    """Its `stage`, the chains and the window's rows are all that it needs to go on."""

    def __init__(
        self, chains: Chains, kernel: Kernel, steps: int, adaptation: Adaptation | None = None
    ) -> None:
        require_kernel(kernel)
        self.chains, self.steps = chains, whole_number("warmup", steps)
        self.adaptation = _choose(adaptation, kernel)
        self._windows = self.adaptation.windows(self.steps)
        self._learns = any(window.learns for window in self._windows)
        self.untuned = kernel = kernel.for_whitened() if self._learns else kernel
        self._exploring, self._tuning = kernel.for_exploring(), kernel.for_tuning()
        self.stage = Stage(0, None, None, False, self._tuning.target_acceptance, np.empty(0))

    @property
    def is_finished(self) -> bool:
        return self.stage.window == len(self._windows)

    @property
    def kernel(self) -> Kernel:
        """That of the window at hand, and in the end the tuned one."""
        if not self.is_finished:
            return self._exploring if self._windows[self.stage.window].explores else self._tuning
        if self.untuned.step_size:
            return self.untuned
        return replace(
            self.untuned.for_drawing(self.stage.lengths),
            step_size=tuple(self._step_sizes),
            target_acceptance=self.stage.target_acceptance,
        )

    @property
    def notes(self) -> list[str]:
        first, last = self.untuned.target_acceptance, self.kernel.target_acceptance
        caution = (
            f"Transitions diverged late in the warm-up, so target_acceptance was raised from "
            f"{first:g} to {last:g}."
        )
        return [caution] if last > first else []

    def blocks(self, done: Output | None = None) -> Iterator[Block]:
        """Run to the end. A warm-up that is resumed has `done` the first rows of its window."""
        chains = self.chains
        is_blind = chains.transformation is None and chains.preconditioner.is_identity
        if self._learns and is_blind and not done:
            gradients = chains.evaluated_for(self.untuned).gradients
            chains.preconditioner = self.adaptation.first_guess(gradients, chains.preconditioner)
        for window in self._windows[self.stage.window :]:
            out = chains.new_output(window.steps, LATENT if window.learns else NOTHING, done)
            stepping = self.stage.stepping or self._new_stepping()
            first = done.length if done else 0
            for block in chains.advance(self.kernel, out, stepping=stepping, done=first):
                stepping = block.stepping
                self.stage = self.stage._replace(stepping=stepping)
                yield block
            self.stage, done = self._after(window, out, tuned_step_sizes(stepping.tuning)), None

    @property
    def _step_sizes(self) -> np.ndarray:
        if self.stage.step_sizes is not None:
            return self.stage.step_sizes
        first = min(self._tuning.first_step_size(self.chains.dim), self._tuning.largest_step_size)
        return np.full(self.chains.count, first)

    def _new_stepping(self) -> Stepping:
        gain = _SETTLING_GAIN if self.stage.is_near else _SEARCHING_GAIN
        target, largest = self.stage.target_acceptance, self.kernel.largest_step_size
        tuning = start_tuning(self._step_sizes, target, gain, largest)
        return Stepping(tuned_step_sizes(tuning), tuning)

    def _after(self, window: Window, out: Output, step_sizes: np.ndarray) -> Stage:
        """Learn from a finished window."""
        chains, stage, target = self.chains, self.stage, self.stage.target_acceptance
        # Only a trajectory's divergence says that the step is too long for some region.
        can_judge = stage.is_near and window.steps >= _STEPS_TO_JUDGE and self.kernel.is_hamiltonian
        is_usual = out.reports[..., STEP_SIZE] < _LONGEST_USUAL_STEP * step_sizes
        if can_judge and out.reports[..., DIVERGING][is_usual].any():
            target = max(target, min((1 + target) / 2, _MOST_CAUTIOUS_TARGET))
        is_near = stage.is_near or window.steps >= _STEPS_TO_FIND
        lengths = out.reports[..., EVALUATIONS] * out.reports[..., STEP_SIZE]
        following = Stage(stage.window + 1, None, step_sizes, is_near, target, lengths)
        if window.learns:
            old, (latent, gradients) = chains.preconditioner, out.vectors.transpose(2, 0, 1, 3)
            chains.preconditioner = self.adaptation.estimate(latent, gradients, old)
            if _change(old, chains.preconditioner) > _LARGEST_SMALL_CHANGE:
                return following._replace(step_sizes=None, is_near=False)
        return following


def _change(old: Linear, new: Linear) -> float:
    """The factor by which a few arbitrary latent vectors grow or shrink."""
    probes = np.cos(np.multiply.outer((1.0, 2.3, 4.1), np.arange(1, old.dim + 1)))
    images = new.shrink(old.stretch(probes)), old.shrink(new.stretch(probes))
    return float(np.sqrt(max(np.vdot(image, image) for image in images) / np.vdot(probes, probes)))


def _choose(adaptation: Adaptation | None, kernel: Kernel) -> Adaptation:
    if adaptation is None:
        if not kernel.wants_preconditioner:
            return StepSizeOnly()
        return FisherLowRank() if kernel.needs_gradient else StanWindows(dense=True)
    if not isinstance(adaptation, Adaptation):
        raise TypeError(
            f"adaptation must be one such as gradient.FisherDiagonal(), not {adaptation!r}"
        )
    if adaptation.needs_gradient and not kernel.needs_gradient:
        raise ValueError(
            f"{type(adaptation).__name__} needs gradients, which {type(kernel).__name__} does not "
            "compute. Use gradient.StanWindows()"
        )
    return adaptation
