"""Fast, reproducible ensemble MCMC."""

from ensemblemcmc import diagnostics
from ensemblemcmc.ensemble.creation import initialize, load
from ensemblemcmc.ensemble.errors import FailedStateError
from ensemblemcmc.ensemble.health import StalledWarning
from ensemblemcmc.ensemble.moves.base import Move
from ensemblemcmc.ensemble.moves.crank_nicolson import CrankNicolsonMove
from ensemblemcmc.ensemble.moves.de import DEMove
from ensemblemcmc.ensemble.moves.gaussian import GaussianReplacementMove
from ensemblemcmc.ensemble.moves.kde import KDEMove
from ensemblemcmc.ensemble.moves.mixture import MoveMixture
from ensemblemcmc.ensemble.moves.random_walk import RandomWalkMove
from ensemblemcmc.ensemble.moves.slice import SliceMove
from ensemblemcmc.ensemble.moves.snooker import DESnookerMove
from ensemblemcmc.ensemble.moves.stretch import StretchMove
from ensemblemcmc.ensemble.moves.student import StudentTMove
from ensemblemcmc.ensemble.moves.student_mixture import StudentMixtureMove
from ensemblemcmc.ensemble.moves.walk import WalkMove
from ensemblemcmc.ensemble.records import Draws, Observation
from ensemblemcmc.ensemble.state import EnsembleState
from ensemblemcmc.ensemble.validation import validate_positions
from ensemblemcmc.executors.base import SerialExecutor
from ensemblemcmc.executors.cuda import CUDAExecutor
from ensemblemcmc.executors.pool import PoolExecutor
from ensemblemcmc.executors.threaded import ThreadedExecutor
from ensemblemcmc.fitting.api import fit
from ensemblemcmc.results.result import Result
from ensemblemcmc.results.stopping import ConvergenceWarning
from ensemblemcmc.rng.keys import substream
from ensemblemcmc.targets.batched import BatchedLogDensity

__version__ = "0.2.0"

__all__ = [
    "BatchedLogDensity",
    "CUDAExecutor",
    "ConvergenceWarning",
    "CrankNicolsonMove",
    "DEMove",
    "DESnookerMove",
    "Draws",
    "EnsembleState",
    "FailedStateError",
    "GaussianReplacementMove",
    "KDEMove",
    "Move",
    "MoveMixture",
    "Observation",
    "PoolExecutor",
    "RandomWalkMove",
    "Result",
    "SerialExecutor",
    "SliceMove",
    "StalledWarning",
    "StretchMove",
    "StudentMixtureMove",
    "StudentTMove",
    "ThreadedExecutor",
    "WalkMove",
    "diagnostics",
    "fit",
    "initialize",
    "load",
    "substream",
    "validate_positions",
]
