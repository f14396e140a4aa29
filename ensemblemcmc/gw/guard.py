"""The parity guard: the binned likelihood must agree with the dense one wherever that matters."""

from typing import NamedTuple

import numpy as np

from ensemblemcmc.gw.injection import Injection
from ensemblemcmc.gw.pilot import Pilot
from ensemblemcmc.rng.keys import substream

_TOLERANCE = 0.02  # in the log likelihood
_RELATIVE_TOLERANCE = 2e-3  # of its depth below the best
_TYPICAL_DRAWS = 4
_TAIL_DEPTHS = 8.0, 15.0, 30.0


class Parity(NamedTuple):
    """The check's worst draw."""

    error: float
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance

    def __str__(self) -> str:
        return (
            f"the binned log likelihood is within {self.error:.1e} of the dense one, "
            f"where {self.tolerance:.2g} is allowed"
        )


def check_pilot(injection: Injection, pilot: Pilot) -> Parity:
    """At the truth, in the posterior's bulk and down its tails."""
    depths = pilot.log_likelihoods.max() - pilot.log_likelihoods
    tails = [np.abs(depths - depth).argmin() for depth in _TAIL_DEPTHS]
    rows = [*pilot.choose(_TYPICAL_DRAWS, substream(0)), *tails]
    parameters = np.vstack([injection.problem.truth, pilot.parameters[rows]])
    return _compare(injection, parameters, np.append(0.0, pilot.log_likelihoods[rows]))


def check_draws(injection: Injection, parameters: np.ndarray, binned: np.ndarray) -> Parity:
    """At some of a run's draws, and at the extremes of each parameter and of the likelihood."""
    columns = np.column_stack([parameters, binned])
    typical = np.linspace(0, len(binned) - 1, _TYPICAL_DRAWS).astype(int)
    rows = np.unique([*typical, *columns.argmin(axis=0), *columns.argmax(axis=0)])
    return _compare(injection, parameters[rows], binned[rows])


def _compare(injection: Injection, parameters: np.ndarray, binned: np.ndarray) -> Parity:
    dense = injection.log_likelihood(parameters)
    errors = np.abs(binned - dense)
    tolerances = np.maximum(_TOLERANCE, _RELATIVE_TOLERANCE * (dense.max() - dense))
    worst = np.argmax(errors / tolerances)
    return Parity(float(errors[worst]), float(tolerances[worst]))
