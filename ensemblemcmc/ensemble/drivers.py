"""What a state needs of whatever runs its sweeps, and which driver serves which executor."""

from typing import Protocol

import numpy as np

from ensemblemcmc.ensemble.host import HostDriver
from ensemblemcmc.ensemble.moves.mixture import MoveMixture
from ensemblemcmc.ensemble.records import History
from ensemblemcmc.ensemble.schedule import Address
from ensemblemcmc.ensemble.update import Transition, Walkers
from ensemblemcmc.ensemble.workspace import Tally
from ensemblemcmc.executors.base import Executor
from ensemblemcmc.executors.cuda import CUDAExecutor
from ensemblemcmc.targets.base import Target


class Driver(Protocol):
    """Owns the live arrays, which it updates in place, and keeps the `Tally` up to date."""

    walkers: Walkers
    transition: Transition  # of the last complete sweep
    walker_acceptances: np.ndarray

    def prepare(self, target: Target, evaluations: int) -> None:
        """Get ready to evaluate `target` about this many times."""

    def new_history(self, draws: int) -> History:
        """Uninitialized arrays with room for `draws`, or a MemoryError at once."""

    def record(self, history: History | None, thin: int = 1) -> None:
        """From now on, store every `thin`-th sweep in the next row of `history`."""

    def run(self, address: Address, sweeps: int) -> int:
        """Run at least one of `sweeps` sweeps, for about a tenth of a second. Returns how many."""

    def roll_back(self) -> None:
        """Return to the last complete sweep. If this is interrupted, it can be repeated."""

    def overwrite(self, walkers: Walkers, transition: Transition, acceptances: np.ndarray) -> None:
        """Copy host arrays into the live ones."""


def new_driver(
    walkers: Walkers, walker_ids: np.ndarray, mixture: MoveMixture, tally: Tally, executor: Executor
) -> Driver:
    if isinstance(executor, CUDAExecutor):
        from ensemblemcmc.ensemble.device.driver import DeviceDriver

        return DeviceDriver(walkers, walker_ids, mixture, tally, executor.current_device())
    return HostDriver(walkers, walker_ids, mixture, tally, executor)
