"""The loop over one chain's transitions. It sees the kernel and the target only as callbacks."""

from typing import NamedTuple

import numpy as np

from ensemblemcmc.compiling.callbacks import call
from ensemblemcmc.compiling.jit import jit
from ensemblemcmc.gradient.adaptation.step_size import next_step_size
from ensemblemcmc.gradient.drivers.base import LATENT, POSITIONS, add_report
from ensemblemcmc.gradient.drivers.density import Meters
from ensemblemcmc.gradient.drivers.noise import STEP
from ensemblemcmc.gradient.vectors import copy
from ensemblemcmc.gradient.workspace import (
    ACCEPTANCE,
    LOGDENSITY,
    POSITION,
    VALUE,
    Point,
    Workspace,
)


class Handles(NamedTuple):
    kernel: int
    density: int
    random: int


@jit
def run_chain(
    handles: Handles,
    work: Workspace,
    meters: Meters,
    address: np.ndarray,
    tuning: np.ndarray,
    thin: int,
    vectors: np.ndarray,
    reports: np.ndarray,
) -> bool:
    """Fill a row of `vectors` and of the zeroed `reports` for each draw.

    Returns False on stopping for a broken gradient, which the wild steps of tuning are forgiven.
    """
    current, keep = work.current, vectors.shape[1]
    meters.broken[0] = np.nan
    for draw in range(len(reports)):
        for _ in range(thin):
            meters.evaluations[0] = 0
            call(handles.kernel, handles.density, handles.random)
            address[STEP] += 1
            add_report(reports[draw], work, meters.evaluations[0], thin)
            if len(tuning):
                work.step_size[0] = next_step_size(tuning, work.report[ACCEPTANCE])
            elif not np.isnan(meters.broken[0]):
                return False
        if keep == POSITIONS:
            copy(work.trial.position, current.position)
            call(handles.density, POSITION, 0)
            copy(vectors[draw, 0], work.image.position)
            reports[draw, LOGDENSITY] = current.value[0] - meters.log_jacobian[0]
        elif keep == LATENT:
            copy(vectors[draw, 0], current.position)
            copy(vectors[draw, 1], current.gradient)
    return True


@jit
def evaluate_rows(
    density: int, trial: Point, latent: np.ndarray, values: np.ndarray, gradients: np.ndarray
) -> None:
    for row in range(len(latent)):
        copy(trial.position, latent[row])
        call(density, VALUE, 0)
        values[row] = trial.value[0]
        copy(gradients[row], trial.gradient)
