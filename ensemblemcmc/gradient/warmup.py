"""The warm-up: run an adaptation's windows on a set of chains."""

from dataclasses import replace

import numpy as np

from ensemblemcmc.checks import whole_number
from ensemblemcmc.gradient.adaptation.base import Adaptation, StepSizeOnly, Window
from ensemblemcmc.gradient.adaptation.fisher import FisherLowRank
from ensemblemcmc.gradient.adaptation.stan import StanWindows
from ensemblemcmc.gradient.adaptation.step_size import start_tuning, tuned_step_sizes
from ensemblemcmc.gradient.chains import Chains, Progress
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
    require_kernel(kernel)
    steps, adaptation = whole_number("warmup", steps), _choose(adaptation, kernel)
    windows = adaptation.windows(steps)
    if any(window.learns for window in windows):
        kernel = kernel.for_whitened()
        if chains.transformation is None and chains.preconditioner.is_identity:
            gradients = chains.evaluated_for(kernel).gradients
            chains.preconditioner = adaptation.first_guess(gradients, chains.preconditioner)

    exploring, tuning = kernel.for_exploring(), kernel.for_tuning()
    tuner = _Tuner(chains, tuning)
    for window in windows:
        out = tuner.run(exploring if window.explores else tuning, window, progress)
        if window.learns:
            old, (latent, gradients) = chains.preconditioner, out.vectors.transpose(2, 0, 1, 3)
            chains.preconditioner = adaptation.estimate(latent, gradients, old)
            if _change(old, chains.preconditioner) > _LARGEST_SMALL_CHANGE:
                tuner.restart()
    if kernel.step_size:
        return kernel
    kernel = kernel.for_drawing(out.reports[..., EVALUATIONS] * out.reports[..., STEP_SIZE])
    return replace(kernel, step_size=tuple(tuner.step_sizes), target_acceptance=tuner.target)


class _Tuner:
    """Carries the step sizes from one window to the next."""

    def __init__(self, chains: Chains, kernel: Kernel) -> None:
        self._chains, self.target = chains, kernel.target_acceptance
        self._first = min(kernel.first_step_size(chains.dim), kernel.largest_step_size)
        self.restart()

    def restart(self) -> None:
        self.step_sizes, self._is_near = np.full(self._chains.count, self._first), False

    def run(self, kernel: Kernel, window: Window, progress: Progress | None) -> Output:
        gain = _SETTLING_GAIN if self._is_near else _SEARCHING_GAIN
        tuning = start_tuning(self.step_sizes, self.target, gain, kernel.largest_step_size)
        stepping = Stepping(tuned_step_sizes(tuning), tuning)
        out = self._chains.new_output(window.steps, LATENT if window.learns else NOTHING)
        stepping = self._chains.advance(kernel, out, stepping=stepping, progress=progress)
        self.step_sizes = tuned_step_sizes(stepping.tuning)
        # Only a trajectory's divergence says that the step is too long for some region.
        can_judge = self._is_near and window.steps >= _STEPS_TO_JUDGE and kernel.is_hamiltonian
        is_usual = out.reports[..., STEP_SIZE] < _LONGEST_USUAL_STEP * self.step_sizes
        if can_judge and out.reports[..., DIVERGING][is_usual].any():
            self.target = max(self.target, min((1 + self.target) / 2, _MOST_CAUTIOUS_TARGET))
        self._is_near |= window.steps >= _STEPS_TO_FIND
        return out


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
