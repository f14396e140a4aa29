"""The Metropolis-Hastings test."""

from typing import Any

import numpy as np

from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.gradient.vectors import where
from ensemblemcmc.gradient.workspace import ACCEPTANCE, DIVERGING, Workspace, copy_point_where


@jitable
def accept_or_reject(work: Workspace, log_ratio: Any, uniform: Any) -> None:
    """Move to the trial point with probability exp(`log_ratio`), and report that probability.

    A log density of NaN or +inf is rejected, and reported as a divergence.
    """
    probability = where(np.isfinite(log_ratio), np.exp(where(log_ratio < 0, log_ratio, 0.0)), 0.0)
    work.report[ACCEPTANCE] = probability
    work.report[DIVERGING] = where(work.trial.value[0] < np.inf, 0.0, 1.0)
    copy_point_where(uniform < probability, work.current, work.trial)
