"""The warm-up: run an adaptation's windows on a set of chains."""

from dataclasses import replace

import numpy as np

from ensemblemcmc.checks import whole_number
from ensemblemcmc.gradient.adaptation.base import Adaptation
from ensemblemcmc.gradient.adaptation.fisher import FisherLowRank
from ensemblemcmc.gradient.adaptation.stan import StanWindows
from ensemblemcmc.gradient.adaptation.step_size import start_tuning, tuned_step_sizes
from ensemblemcmc.gradient.chains import Chains, Progress
from ensemblemcmc.gradient.drivers.base import LATENT, NOTHING, Stepping
from ensemblemcmc.gradient.kernels.base import Kernel, require_kernel
from ensemblemcmc.gradient.transformations.linear import Linear

# Stan's gain finds a step size that is off by orders of magnitude. Once it is near, a lower one
# wastes fewer steps, and ends closer to the target acceptance.
_SEARCHING_GAIN, _SETTLING_GAIN = 20.0, 4.0


def warm_up(
    chains: Chains,
    kernel: Kernel,
    steps: int = 1000,
    adaptation: Adaptation | None = None,
    progress: Progress | None = None,
) -> Kernel:
    """Advance the chains, set their preconditioner, and return `kernel` with its step sizes.

    A step size that the kernel already has is kept. `adaptation` is `FisherLowRank()` by default,
    and `StanWindows(dense=True)` for a kernel without gradients.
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
    step_sizes = first = np.full(chains.count, tuning.first_step_size(chains.dim))
    gain = _SEARCHING_GAIN
    for window in windows:
        runner = exploring if window.explores else tuning
        start = start_tuning(step_sizes, runner.target_acceptance, gain, runner.largest_step_size)
        out = chains.new_output(window.steps, LATENT if window.learns else NOTHING)
        end = chains.advance(runner, out, 1, Stepping(tuned_step_sizes(start), start), progress)
        step_sizes = tuned_step_sizes(end.tuning)
        if window.learns:
            latent, gradients = out.vectors[:, :, 0], out.vectors[:, :, 1]
            old = chains.preconditioner
            chains.preconditioner = adaptation.estimate(latent, gradients, old)
            if chains.preconditioner is not old and _change(old, chains.preconditioner) > 2:
                step_sizes, gain = first, _SEARCHING_GAIN
                continue
        if window.steps >= 16:
            gain = _SETTLING_GAIN
    return kernel if kernel.step_size else replace(kernel, step_size=tuple(step_sizes))


def _change(old: Linear, new: Linear) -> float:
    """Roughly the factor by which latent lengths differ."""
    probe = np.cos(np.arange(1, old.dim + 1)[None] * np.array([[1.0], [2.3], [4.1]]))
    a, b = new.shrink(old.stretch(probe)), old.shrink(new.stretch(probe))
    return np.sqrt(max(np.sum(a * a), np.sum(b * b)) / np.sum(probe * probe))


def _choose(adaptation: Adaptation | None, kernel: Kernel) -> Adaptation:
    if adaptation is None:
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
