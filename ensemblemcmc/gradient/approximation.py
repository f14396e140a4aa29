"""The mode of a density, and the normal approximation about it."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.checks import whole_number
from ensemblemcmc.diagnostics.wording import counted
from ensemblemcmc.gradient.chains import Chains
from ensemblemcmc.gradient.newton import Function, Summit, climb
from ensemblemcmc.gradient.transformations.bounded import Bounded
from ensemblemcmc.gradient.transformations.linear import Dense

# One standard deviation from its mode, the log density of a normal has fallen by 0.5.
_LEAST_FALL = 0.02
_FEWEST_FLOATS = 100  # within a standard deviation


class LaplaceError(ValueError):
    """No start led to a mode with a usable covariance."""


class Laplace(NamedTuple):
    """`position` and `logdensity` are the user's. The rest is in the free coordinates.

    Those are the parameters themselves where they have no bounds.
    """

    position: np.ndarray
    logdensity: float
    mode: np.ndarray
    covariance: np.ndarray
    transformation: Dense  # whitens the approximation: pass it to `sample` or `Chains`
    evaluations: int


def laplace(
    logdensity: Any,
    initial: ArrayLike,
    args: tuple[Any, ...] = (),
    *,
    gradient: Any = None,
    bounds: Any = None,
    names: Iterable[str] | None = None,
    jacobian: bool = True,
    max_iterations: int = 200,
) -> Laplace:
    """Climb from each start, of shape (dim,) or (starts, dim), and keep the highest sound mode.

    With `jacobian`, that is the mode of the density that chains move on, in the free coordinates.
    Without, it is the maximum of `logdensity` itself, which is refused if it lies on a bound.
    """
    max_iterations = whole_number("max_iterations", max_iterations, minimum=1)
    starts = np.atleast_2d(initial)
    chains = Chains(logdensity, starts, args, gradient=gradient, bounds=bounds, names=names)
    function = chains.evaluate_with_gradients if jacobian else _without_jacobian(chains)
    with np.errstate(all="ignore"):
        summits = [_judged(function, climb(function, x, max_iterations)) for x in chains.latent]
    if not (sound := [summit for summit in summits if summit.failure is None]):
        counts = Counter(summit.failure for summit in summits)
        causes = "; ".join(f"from {counted(n, 'start')}, {why}" for why, n in counts.items())
        if failure := chains.outside.failure:
            causes += f". The log density {failure}"
        raise LaplaceError(
            f"there is no Laplace approximation: {causes}. Try other starts, or sample without one"
        )
    mode, value, factor, _ = max(sound, key=lambda summit: summit.value)
    position, log_jacobian = chains.to_positions(mode)
    value -= float(log_jacobian) if jacobian else 0.0
    whitening = Dense(factor, mode)
    return Laplace(
        position, float(value), mode, whitening.covariance, whitening, chains.evaluations
    )


def _without_jacobian(chains: Chains) -> Function:
    box = Bounded(chains.bounds)

    def function(free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, gradients = chains.evaluate_with_gradients(free)
        return values - box.forward(free)[1], gradients - box.pull_back(free, np.zeros_like(free))

    return function


def _judged(function: Function, summit: Summit) -> Summit:
    """Compare the approximation with the density, one standard deviation out along each axis."""
    point, value, factor, failure = summit
    if failure:
        return summit
    unresolved = np.linalg.norm(factor, axis=1) < _FEWEST_FLOATS * np.spacing(np.abs(point))
    values = function(np.concatenate([point - factor.T, point + factor.T]))[0]
    falls = np.where(np.isnan(values), np.inf, value - values).reshape(2, -1)
    if unresolved.any() or (falls.max(axis=0) < _LEAST_FALL).any():
        failure = "the covariance collapsed, as at a kink: it is far narrower than the density"
    elif (falls.min(axis=0) < _LEAST_FALL / 100).any() or np.isinf(falls).all(axis=0).any():
        failure = "the highest point is on a bound, an edge of the support or a plateau"
    return summit._replace(failure=failure)
