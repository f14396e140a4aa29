"""From a user's start to a state."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.ensemble import validation
from ensemblemcmc.ensemble.checkpoint import Checkpoint, state_file
from ensemblemcmc.ensemble.errors import invalid_density, note_position
from ensemblemcmc.ensemble.moves import catalogue
from ensemblemcmc.ensemble.moves.base import BaseMove
from ensemblemcmc.ensemble.moves.mixture import MoveMixture, as_mixture
from ensemblemcmc.ensemble.moves.stretch import StretchMove
from ensemblemcmc.ensemble.state import EnsembleState
from ensemblemcmc.ensemble.update import Walkers
from ensemblemcmc.executors.base import Executor, SerialExecutor, require_executor
from ensemblemcmc.rng.keys import Seed, derive_key
from ensemblemcmc.targets.agreement import require_same_density
from ensemblemcmc.targets.base import Target
from ensemblemcmc.targets.factory import Compile, as_target


def initialize(
    rng: Seed,
    logdensity: Callable[..., Any],
    initial: ArrayLike,
    args: tuple[Any, ...] = (),
    move: BaseMove | MoveMixture = StretchMove(),
    executor: Executor = SerialExecutor(),
    logdensities: ArrayLike | None = None,
    walker_ids: ArrayLike | None = None,
    compile: Compile = "auto",
) -> EnsembleState:
    """Start an ensemble at `initial`, of shape (walkers, dim).

    `logdensity(position, *args)` is a Python or Numba function, or a `BatchedLogDensity`. It is
    called once for each walker, unless `logdensities` holds those values already. `walker_ids`
    name the walkers' random streams, and default to their rows. The arrays are copied, `args` are
    not, and `rng` is left as it is.

    A plain NumPy function is compiled once a run is long enough to repay it. `compile=True`
    insists on that, and `compile=False` forbids it.
    """
    key, target, mixture = derive_key(rng), as_target(logdensity, args, compile), as_mixture(move)
    require_executor(executor)
    positions = validation.as_positions(executor.to_host(initial))
    validation.require_full_rank(positions)
    mixture.require_fit(positions)
    ids = validation.as_walker_ids(executor.to_host(walker_ids), len(positions))
    if logdensities is None:
        walkers = zip(ids, positions, strict=True)
        logdensities = executor.map_target(_initial_density, target, walkers)
    values = validation.as_logdensities(executor.to_host(logdensities), len(positions))
    start = Checkpoint.start(key, Walkers(positions, values), ids, len(mixture.moves))
    return EnsembleState(start, target, mixture, executor)


def load(
    path: str | os.PathLike[str],
    logdensity: Callable[..., Any],
    args: tuple[Any, ...] = (),
    move: BaseMove | MoveMixture | None = None,
    executor: Executor = SerialExecutor(),
    compile: Compile = "auto",
) -> EnsembleState:
    """Continue the state that `save` wrote, bit for bit.

    Pass the same `logdensity` and `args`; one call checks that they give the saved density.
    Built-in moves are restored. A `move` takes their place, and a move of your own needs it.
    """
    target = as_target(logdensity, args, compile)
    require_executor(executor)
    record = state_file(path).load()
    saved = Checkpoint.from_record(record)
    mixture = catalogue.rebuild(record["move"]) if move is None else as_mixture(move)
    positions = saved.walkers.positions
    mixture.require_fit(positions)
    if len(mixture.moves) != len(saved.tally.attempts):
        raise ValueError(
            f"{path} holds counts for {len(saved.tally.attempts)} moves, not {len(mixture.moves)}. "
            "To change the mixture, load the state as it was, then initialize one at its positions"
        )
    require_same_density(target, *saved.walkers, path)
    return EnsembleState(saved, target, mixture, executor)


def _initial_density(target: Target, walker: tuple[int, np.ndarray]) -> Any:
    walker_id, position = walker
    try:
        value = target(position)
    except Exception as error:
        note_position(error, walker_id, position, None)
        raise
    if not value < np.inf:
        raise invalid_density(value, walker_id, position, None)
    return value
