"""What the production loop asks of a sampler."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ensemblemcmc.executors.base import Executor
from ensemblemcmc.gw.sampling.clock import Clock
from ensemblemcmc.gw.sampling.settings import Settings
from ensemblemcmc.gw.setup import Setup
from ensemblemcmc.rng.keys import substream

START, WARMUP, TRAINING, PRODUCTION = range(4)  # random streams


class Tuned(NamedTuple):
    """The end of the warm-up."""

    positions: np.ndarray
    tuning: dict[str, Any]  # plain values, which a checkpoint can hold
    evaluations: int


class Block(NamedTuple):
    """Draws in the chart, of shape (draws, chains, dim)."""

    positions: np.ndarray
    logdensities: np.ndarray
    local_acceptance: float
    global_acceptance: float  # of the independent proposals
    evaluations: int


@dataclass(frozen=True)
class Sampler(ABC):
    """It keeps no state: a block depends only on its arguments, so a run can resume at any."""

    setup: Setup
    settings: Settings
    executor: Executor
    clock: Clock

    #: Whether the chains are the walkers of one ensemble.
    coupled: ClassVar[bool]

    @abstractmethod
    def warm_up(self) -> Tuned: ...

    @abstractmethod
    def block(self, tuning: dict[str, Any], positions: np.ndarray, number: int) -> Block: ...

    @property
    def notes(self) -> tuple[str, ...]:
        return ()

    @property
    def checking_calls(self) -> int:
        """Those of the executor, if the blocks do not count them."""
        return 0

    def stream(self, *address: int) -> np.random.Generator:
        return substream(self.settings.seed, *address)

    def starts(self) -> np.ndarray:
        """Spread over the posterior, so that chains which agree have not merely stayed put."""
        pilot = self.setup.pilot
        return pilot.latent[pilot.choose(self.settings.n_chains, self.stream(START))]
