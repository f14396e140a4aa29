"""What stays the same while moves change: the target, the executor, the bounds and the seed."""

from typing import Any

import numpy as np

from ensemblemcmc.ensemble.checkpoint import Checkpoint
from ensemblemcmc.ensemble.moves.base import BaseMove, KernelMove
from ensemblemcmc.ensemble.moves.mixture import MoveMixture
from ensemblemcmc.ensemble.records import History
from ensemblemcmc.ensemble.state import EnsembleState
from ensemblemcmc.ensemble.update import Walkers
from ensemblemcmc.executors.base import Executor
from ensemblemcmc.executors.cuda import CUDAExecutor
from ensemblemcmc.executors.forgiving import ForgivingExecutor
from ensemblemcmc.fitting.confined import confined
from ensemblemcmc.fitting.ledger import Ledger
from ensemblemcmc.rng.keys import Key, bit_generator, derive_key, substream
from ensemblemcmc.targets.base import ENDLESS, Batch
from ensemblemcmc.targets.bounds import Bounds
from ensemblemcmc.targets.factory import Compile, as_target
from ensemblemcmc.targets.outside import Outside, is_remote

# The first index of each random address.
SEARCH, RESCUE, TRIAL, WINDOW, AUDIT = range(5)


class Rig:
    """Builds ensembles. The target changes from Python to compiled code only in `expect`."""

    def __init__(
        self,
        logdensity: Any,
        args: tuple[Any, ...],
        compile: Compile,
        executor: Executor,
        bounds: Bounds,
        key: Key,
    ) -> None:
        self.executor, self.bounds, self.key = executor, bounds, key
        self.target = self._plain = as_target(logdensity, args, compile=False)
        self._automatic = as_target(logdensity, args, compile)
        self._expected = 0
        self.ledger = Ledger()
        self.is_on_device = isinstance(executor, CUDAExecutor)
        self.outside = Outside(len(bounds.lower))

    @property
    def checking_calls(self) -> int:
        """Those of the executor. They are reported, but no decision may depend on them."""
        return sum(map(self.executor.checking_calls, {self._plain, self._automatic}))

    def expect(self, evaluations: int, positions: np.ndarray) -> None:
        """Compile the target if a run of this many evaluations in all would repay it."""
        if self.target is self._automatic or evaluations <= self._expected:
            return
        self._automatic.prepare(evaluations - self._expected, Batch.of(positions))
        self._expected = evaluations
        if self._automatic.is_compiled and not self.target.is_compiled:
            self.target = self._automatic

    def can_run(self, move: BaseMove) -> bool:
        return not self.is_on_device or isinstance(move, KernelMove)

    def generator(self, *address: int) -> np.random.Generator:
        return substream(bit_generator(self.key), *address)

    def start(self, walkers: Walkers, mixture: MoveMixture, *address: int) -> EnsembleState:
        key, own = derive_key(bit_generator(self.key), *address), Walkers(*map(np.array, walkers))
        ids = np.arange(len(own.positions))
        return self.resume(Checkpoint.start(key, own, ids, len(mixture.moves)), mixture)

    def resume(self, checkpoint: Checkpoint, mixture: MoveMixture) -> EnsembleState:
        if checkpoint.is_compiled:
            self.expect(ENDLESS, checkpoint.walkers.positions)

        def forgives(position: np.ndarray) -> bool:
            return is_remote(position, checkpoint.walkers.positions, self.bounds)

        forgiving = ForgivingExecutor(self.executor, self.outside, forgives)
        executor = self.executor if self.is_on_device else forgiving
        return EnsembleState(checkpoint, self.target, confined(mixture, self.bounds), executor)

    def new_history(self, draws: int, walkers: int) -> History:
        xp, dim = self.executor.array_module, len(self.bounds.lower)
        return History(xp.empty((draws, walkers, dim)), xp.empty((draws, walkers)))
