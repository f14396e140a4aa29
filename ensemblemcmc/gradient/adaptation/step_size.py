"""Dual averaging of the log step size: Hoffman and Gelman (2014), section 3.2."""

from typing import Any

import numpy as np

from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.gradient.vectors import where

# The entries of one chain's tuning: four settings, and then its state.
_TARGET, _GAIN, _CEILING, _ANCHOR, _COUNT, _SHORTFALL, _AVERAGE = range(_LENGTH := 7)
_DELAY = 10
_FLOOR = -300.0


def start_tuning(step_sizes: np.ndarray, target: float, gain: float, largest: float) -> np.ndarray:
    """A row for each chain. A higher `gain` finds the scale sooner, and settles on it less."""
    tuning = np.zeros((len(step_sizes), _LENGTH))
    tuning[:, _TARGET], tuning[:, _GAIN], tuning[:, _CEILING] = target, gain, np.log(largest)
    tuning[:, _ANCHOR] = tuning[:, _AVERAGE] = np.log(np.minimum(step_sizes, largest))
    return tuning


def tuned_step_sizes(tuning: np.ndarray) -> np.ndarray:
    return np.exp(tuning[:, _AVERAGE])


@jitable
def next_step_size(tuning: Any, acceptance: Any) -> Any:
    """Learn from one transition."""
    count = tuning[_COUNT] + 1
    rate = tuning[_GAIN] * np.sqrt(count) / (count + _DELAY)
    log_step = tuning[_ANCHOR] - rate * (tuning[_SHORTFALL] + tuning[_TARGET] - acceptance)
    log_step = where(log_step > tuning[_CEILING], tuning[_CEILING], log_step)
    log_step = where(log_step < _FLOOR, _FLOOR, log_step)
    # Taken from the clipped step, so that time spent at a limit builds up no debt.
    tuning[_SHORTFALL] = (tuning[_ANCHOR] - log_step) / rate
    tuning[_AVERAGE] += (log_step - tuning[_AVERAGE]) / np.sqrt(count * np.sqrt(count))
    tuning[_COUNT] = count
    return np.exp(log_step)
