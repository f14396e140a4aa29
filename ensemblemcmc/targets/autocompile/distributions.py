"""Log densities of `scipy.stats`, under its own parameter names. They are translated, never run.

SciPy's answer for invalid parameters, infinite points and some edges is left to SciPy.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ensemblemcmc.targets.autocompile.models import require

LOG_ROOT_TWO_PI = float(0.5 * np.log(2 * np.pi))
LARGEST_SHAPE = 1e6  # beyond it, differences of log-gammas lose more digits than SciPy's methods


def gammaln(x: Any) -> Any:
    """As in `scipy.special`, which is slow to import."""


def xlogy(x: Any, y: Any) -> Any:
    """As in `scipy.special`."""


def xlog1py(x: Any, y: Any) -> Any:
    """As in `scipy.special`."""


def standardise(x: Any, loc: Any, scale: Any) -> Any:
    require(scale > 0)
    z = np.divide(x - loc, scale)
    require(np.abs(z) < 1e150)
    return z


def require_shape(a: Any) -> None:
    require((a > 0) & (a < LARGEST_SHAPE))


def within(inside: Any, log_density: Any) -> Any:
    return np.where(inside, log_density, -np.inf) + 0.0


def is_count(k: Any) -> Any:
    require(np.abs(k) < LARGEST_SHAPE)
    return (k >= 0) & (np.floor(k * 1.0) == k)


def norm(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return -(standardise(x, loc, scale) ** 2) / 2 - LOG_ROOT_TWO_PI - np.log(scale)


def halfnorm(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return within(standardise(x, loc, scale) >= 0, norm(x, loc, scale) + np.log(2.0))


def lognorm(x: Any, s: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    require_shape(s)
    z = standardise(x, loc, scale)
    return within(z > 0, -(np.log(z) ** 2) / (2 * s * s) - np.log(s * z * scale) - LOG_ROOT_TWO_PI)


def uniform(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    z = standardise(x, loc, scale)
    return within((z >= 0) & (z <= 1), -np.log(scale))


def expon(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    z = standardise(x, loc, scale)
    return within(z >= 0, -z - np.log(scale))


def laplace(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    distance = np.abs(standardise(x, loc, scale))
    require(distance < 700)  # SciPy takes the logarithm of a density that underflows
    return -distance - np.log(2.0 * scale)


def cauchy(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return -np.log1p(standardise(x, loc, scale) ** 2) - np.log(np.pi * scale)


def halfcauchy(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return within(standardise(x, loc, scale) >= 0, cauchy(x, loc, scale) + np.log(2.0))


def t(x: Any, df: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    require_shape(df)
    constant = gammaln((df + 1) / 2) - gammaln(df / 2) - np.log(df * np.pi) / 2 - np.log(scale)
    return constant - (df + 1) / 2 * np.log1p(standardise(x, loc, scale) ** 2 / df)


def gamma(x: Any, a: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    require_shape(a)
    z = standardise(x, loc, scale)
    return within(z >= 0, xlogy(a - 1.0, z) - z - gammaln(a) - np.log(scale))


def invgamma(x: Any, a: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    require_shape(a)
    z = standardise(x, loc, scale)
    return within(z > 0, -(a + 1) * np.log(z) - gammaln(a) - 1 / z - np.log(scale))


def beta(x: Any, a: Any, b: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    require_shape(a)
    require_shape(b)
    z = standardise(x, loc, scale)
    constant = gammaln(a + b) - gammaln(a) - gammaln(b) - np.log(scale)
    return within((z >= 0) & (z <= 1), xlogy(a - 1.0, z) + xlog1py(b - 1.0, -z) + constant)


def poisson(k: Any, mu: Any) -> Any:
    require((mu >= 0) & (mu < np.inf))
    return within(is_count(k), xlogy(k, mu) - gammaln(k + 1) - mu)


def binom(k: Any, n: Any, p: Any) -> Any:
    require(is_count(n) & (p >= 0) & (p <= 1))
    ways = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
    return within(is_count(k) & (k <= n), ways + xlogy(k, p) + xlog1py(n - k, -p))


def bernoulli(k: Any, p: Any) -> Any:
    return binom(k, 1, p)


DISCRETE = ("poisson", "binom", "bernoulli")
_CONTINUOUS = (norm, halfnorm, lognorm, uniform, expon, laplace, cauchy, halfcauchy, t, gamma)
FAMILIES: dict[str, Callable[..., Any]] = {
    family.__name__: family for family in (*_CONTINUOUS, invgamma, beta, poisson, binom, bernoulli)
}
