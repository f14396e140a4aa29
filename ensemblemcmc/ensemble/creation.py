"""From a user's start to a state."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.ensemble import validation
from ensemblemcmc.ensemble.errors import invalid_density, note_position
from ensemblemcmc.ensemble.moves.base import BaseMove
from ensemblemcmc.ensemble.moves.mixture import MoveMixture, as_mixture
from ensemblemcmc.ensemble.moves.stretch import StretchMove
from ensemblemcmc.ensemble.state import EnsembleState
from ensemblemcmc.ensemble.update import Walkers
from ensemblemcmc.ensemble.workspace import new_tally
from ensemblemcmc.executors.base import Executor, SerialExecutor
from ensemblemcmc.rng.keys import Seed, derive_key
from ensemblemcmc.targets.base import Target
from ensemblemcmc.targets.factory import as_target


def initialize(
    rng: Seed,
    logdensity: Callable[..., Any],
    initial: ArrayLike,
    args: tuple[Any, ...] = (),
    move: BaseMove | MoveMixture = StretchMove(),
    executor: Executor = SerialExecutor(),
    logdensities: ArrayLike | None = None,
    walker_ids: ArrayLike | None = None,
) -> EnsembleState:
    """Start an ensemble at `initial`, of shape (walkers, dim).

    `logdensity(position, *args)` is a Python or Numba function, or a `BatchedLogDensity`. It is
    called once for each walker, unless `logdensities` holds those values already. `walker_ids`
    name the walkers' random streams, and default to their rows. The arrays are copied, `args` are
    not, and `rng` is left as it is.
    """
    key, target, mixture = derive_key(rng), as_target(logdensity, args), as_mixture(move)
    if not isinstance(executor, Executor):
        raise TypeError(f"executor must be one such as ThreadedExecutor(), not {executor!r}")
    positions = validation.as_positions(initial)
    validation.require_full_rank(positions)
    mixture.require_fit(*positions.shape, positions.dtype)
    ids = validation.as_walker_ids(walker_ids, len(positions))
    if logdensities is None:
        logdensities = _initial_densities(target, positions, ids)
    walkers = Walkers(positions, validation.as_logdensities(logdensities, len(positions)))
    tally = new_tally(len(mixture.moves))
    return EnsembleState(key, target, walkers, ids, mixture, tally, executor)


def _initial_densities(target: Target, positions: np.ndarray, walker_ids: np.ndarray) -> list[Any]:
    values = []
    for walker_id, position in zip(walker_ids, positions, strict=True):
        try:
            value = target(position)
        except Exception as error:
            note_position(error, walker_id, position, None)
            raise
        if not value < np.inf:
            raise invalid_density(value, walker_id, position, None)
        values.append(value)
    return values
