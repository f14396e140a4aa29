"""Checks of where a run starts."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ensemblemcmc.diagnostics import StuckWalkerWarning
from ensemblemcmc.diagnostics.wording import name_members
from ensemblemcmc.emcee.density import NAN_HINT
from ensemblemcmc.emcee.state import State
from ensemblemcmc.ensemble.errors import invalid_density
from ensemblemcmc.ensemble.validation import as_positions
from ensemblemcmc.reporting import warn

_LARGEST_CONDITION = 1e8


def walkers_independent(coords: Any) -> bool:
    """Whether the walkers, of shape (nwalkers, ndim), span all dimensions with room to spare."""
    positions = np.asarray(coords)
    if len(positions) <= positions.shape[1] or not np.isfinite(positions).all():
        return False
    offsets = positions - positions.mean(axis=0)
    if not np.ptp(offsets, axis=0).all():
        return False
    offsets = (offsets / np.abs(offsets).max(axis=0)).astype(np.float64)
    return bool(np.linalg.cond(offsets / np.linalg.norm(offsets, axis=0)) <= _LARGEST_CONDITION)


def require_independent(coords: np.ndarray) -> None:
    if walkers_independent(coords):
        return
    fixed = np.flatnonzero(np.ptp(coords, axis=0) == 0).tolist()
    cause = f"all walkers agree in parameters {fixed}" if fixed else "the walkers lie in a subspace"
    raise ValueError(
        f"Initial state has a large condition number: {cause}, and ensemble moves cannot leave "
        "it. Add independent noise to each parameter, or pass skip_initial_state_check=True"
    )


def as_coords(coords: Any, shape: tuple[int, int]) -> np.ndarray:
    """A copy in float64, or in long double if the positions are."""
    if np.shape(coords) != shape:
        raise ValueError(
            f"incompatible input dimensions: the start has shape {np.shape(coords)}, but "
            f"(nwalkers, ndim) is {shape}"
        )
    if (coords := np.asanyarray(coords)).dtype == object:
        coords = np.array(coords.tolist())
    return as_positions(coords, np.longdouble if coords.dtype == np.longdouble else np.float64)


def complete(state: State, compute_log_prob: Callable[[np.ndarray], Any]) -> None:
    """Give `state` valid log probabilities and blobs, in arrays of its own."""
    if state.log_prob is None:
        state.log_prob, state.blobs = compute_log_prob(state.coords.copy())
    state.log_prob = np.array(state.log_prob, state.coords.dtype)
    state.blobs = None if state.blobs is None else np.array(state.blobs)
    walkers = len(state.coords)
    blobs_shape = (walkers,) if state.blobs is None else state.blobs.shape
    if state.log_prob.shape != (walkers,) or blobs_shape[:1] != (walkers,):
        raise ValueError(
            f"incompatible input dimensions: {walkers} walkers need as many log probabilities and "
            f"blobs, not shapes {state.log_prob.shape} and {blobs_shape}"
        )
    if not np.isfinite(state.log_prob).all():
        _report_outside(state)


def _report_outside(state: State) -> None:
    if not (state.log_prob < np.inf).all():
        row = int(np.argmin(state.log_prob < np.inf))
        raise invalid_density(state.log_prob[row], row, state.coords[row], None, NAN_HINT)
    outside = np.flatnonzero(state.log_prob == -np.inf).tolist()
    warn(
        f"{name_members(outside)} started where the log probability is -inf, and will stay there "
        "until a proposal lands inside the support. Start every walker inside it",
        StuckWalkerWarning,
    )
