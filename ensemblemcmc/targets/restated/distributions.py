"""Distributions of `scipy.stats`, under its own parameter names.

Each family is its standard log density. SciPy's answer for invalid parameters, infinite points and
the edge of underflow is left to SciPy.
"""

import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ensemblemcmc.targets.restated import linalg, special
from ensemblemcmc.targets.restated.primitives import (
    gammaln,
    require,
    substitute,
    vector,
    xlog1py,
    xlogy,
)

LOG_ROOT_TWO_PI = float(0.5 * np.log(2 * np.pi))
LARGEST_SHAPE = 1e6  # beyond it, differences of log-gammas lose more digits than SciPy's methods
LARGEST_CONDITION = 1e7


def require_shape(a: Any) -> None:
    require((a > 0) & (a < LARGEST_SHAPE))


def within(inside: Any, log_density: Any) -> Any:
    return np.where(inside, log_density, -np.inf) + 0.0


def is_count(k: Any) -> Any:
    require(np.abs(k) < LARGEST_SHAPE)
    return (k >= 0) & (np.floor(k * 1.0) == k)


def norm(z: Any) -> Any:
    return -(z**2) / 2 - LOG_ROOT_TWO_PI


def halfnorm(z: Any) -> Any:
    return within(z >= 0, norm(z) + np.log(2.0))


def truncnorm(z: Any, a: Any, b: Any) -> Any:
    mass = np.where(a > 0, special.ndtr(-a) - special.ndtr(-b), special.ndtr(b) - special.ndtr(a))
    require(mass > 1e-4)
    return within((z >= a) & (z <= b), norm(z) - np.log(mass))


def lognorm(z: Any, s: Any) -> Any:
    require_shape(s)
    return within(z > 0, -np.square(np.log(z)) / (2 * s * s) - np.log(s * z) - LOG_ROOT_TWO_PI)


def uniform(z: Any) -> Any:
    return within((z >= 0) & (z <= 1), 0.0)


def loguniform(z: Any, a: Any, b: Any) -> Any:
    require((a > 0) & (b > a))
    return within((z >= a) & (z <= b), -np.log(z) - np.log(np.log(b) - np.log(a)))


def expon(z: Any) -> Any:
    return within(z >= 0, -z)


def laplace(z: Any) -> Any:
    require(np.abs(z) < 700)  # SciPy takes the logarithm of a density that underflows
    return -np.abs(z) - np.log(2.0)


def logistic(z: Any) -> Any:
    return -np.abs(z) - 2 * np.log1p(np.exp(-np.abs(z)))


def rayleigh(z: Any) -> Any:
    return within(z > 0, np.log(z) - z**2 / 2)


def gumbel_r(z: Any) -> Any:
    return -z - np.exp(-z)


def genextreme(z: Any, c: Any) -> Any:
    require_shape(np.abs(c))
    require(np.abs(c * z - 1) > 1e-9)  # rounding decides on which side of the support's end it is
    logarithm = np.log1p(-c * z)
    return within(c * z < 1, logarithm / c - np.exp(logarithm / c) - logarithm)


def pareto(z: Any, b: Any) -> Any:
    require_shape(b)
    decay = (b + 1) * np.log(np.maximum(z, 1.0))
    require(decay - np.minimum(np.log(b), 0.0) < 700)  # as for `laplace`
    return within(z >= 1, np.log(b) - decay)


def cauchy(z: Any) -> Any:
    return -np.log1p(z**2) - np.log(np.pi)


def halfcauchy(z: Any) -> Any:
    return within(z >= 0, cauchy(z) + np.log(2.0))


def t(z: Any, df: Any) -> Any:
    require_shape(df)
    constant = gammaln((df + 1) / 2) - gammaln(df / 2) - np.log(df * np.pi) / 2
    return constant - (df + 1) / 2 * np.log1p(z**2 / df)


def gamma(z: Any, a: Any) -> Any:
    require_shape(a)
    return within(z >= 0, xlogy(a - 1.0, z) - z - gammaln(a))


def chi2(z: Any, df: Any) -> Any:
    return gamma(z / 2, df / 2) - np.log(2.0)


def weibull_min(z: Any, c: Any) -> Any:
    require_shape(c)
    return within(z >= 0, np.log(c) + xlogy(c - 1.0, z) - np.power(z, c))


def invgamma(z: Any, a: Any) -> Any:
    require_shape(a)
    return within(z > 0, -(a + 1) * np.log(z) - gammaln(a) - np.divide(1, z))


def beta(z: Any, a: Any, b: Any) -> Any:
    require_shape(a)
    require_shape(b)
    kernel = xlogy(a - 1.0, z) + xlog1py(b - 1.0, -z)
    return within((z >= 0) & (z <= 1), kernel - special.betaln(a, b))


def poisson(k: Any, mu: Any) -> Any:
    require((mu >= 0) & (mu < np.inf))
    return within(is_count(k), xlogy(k, mu) - gammaln(k + 1) - mu)


def binom(k: Any, n: Any, p: Any) -> Any:
    require(is_count(n) & (p >= 0) & (p <= 1))
    ways = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
    return within(is_count(k) & (k <= n), ways + xlogy(k, p) + xlog1py(n - k, -p))


def bernoulli(k: Any, p: Any) -> Any:
    return binom(k, 1, p)


def nbinom(k: Any, n: Any, p: Any) -> Any:
    require_shape(n)
    require((p > 0) & (p <= 1))
    ways = gammaln(n + k) - gammaln(k + 1) - gammaln(n)
    return within(is_count(k), ways + n * np.log(p) + xlog1py(k, -p))


def multinomial(x: Any, n: Any, p: Any) -> Any:
    counts, shares = vector(x), vector(p)
    require(np.ndim(n) == 0)
    require(is_count(counts) & (shares > 1e-6))  # SciPy may recompute the last from the others
    require(len(counts) == len(shares) and np.sum(counts) == n and abs(np.sum(shares) - 1) < 1e-15)
    return gammaln(n + 1) + np.sum(xlogy(counts, shares) - gammaln(counts + 1))


def multivariate_normal(x: Any, mean: Any, cov: Any) -> Any:
    mean = np.zeros(len(cov)) if mean is None else mean
    factor = linalg.cholesky(cov, True)
    inverse = substitute(factor, np.eye(len(cov)))
    require(np.trace(cov) * np.sum(inverse**2) < LARGEST_CONDITION)
    return whitened(x, mean, inverse.T, 2 * np.sum(np.log(np.diag(factor))))


def frozen_multivariate_normal(frozen: Any, x: Any) -> Any:
    cov = frozen.cov_object
    require(cov._rank == len(frozen.mean))
    return whitened(np.asarray(x), frozen.mean, cov._LP, cov._log_pdet)


def whitened(x: Any, mean: Any, whitening: Any, log_determinant: Any) -> Any:
    require(np.shape(x)[-1] == len(mean) and len(mean) > 1 and (x.ndim == 1 or len(x) > 1))
    return np.sum(norm((x - vector(mean)) @ whitening), -1) - log_determinant / 2


# Logarithms of survival functions, for censored data


def expon_survival(z: Any) -> Any:
    return -np.maximum(z, 0.0)


def weibull_survival(z: Any, c: Any) -> Any:
    require_shape(c)
    return -np.power(np.maximum(z, 0.0), c)


def lognorm_survival(z: Any, s: Any) -> Any:
    require_shape(s)
    score = np.log(z) / s
    require(np.abs(score) < 35)
    return special.log_ndtr(-score)


# Methods, given the function of the standard variable


def standardise(x: Any, loc: Any, scale: Any) -> Any:
    require(scale > 0)
    z = np.divide(x - loc, scale)
    require(np.abs(z) < 1e150)
    return z


def logpdf(standard: Any, x: Any, *parameters: Any) -> Any:
    *shapes, loc, scale = parameters
    return standard(standardise(x, loc, scale), *shapes) - np.log(scale)


def pdf(standard: Any, x: Any, *parameters: Any) -> Any:
    *shapes, loc, scale = parameters
    return pmf(standard, standardise(x, loc, scale), *shapes) / scale


def pmf(standard: Any, k: Any, *shapes: Any) -> Any:
    logarithm = standard(k, *shapes)
    require((logarithm > -700) | (logarithm < -750))
    return np.exp(logarithm)


def logsf(survival: Any, x: Any, *parameters: Any) -> Any:
    *shapes, loc, scale = parameters
    return survival(standardise(x, loc, scale), *shapes)


def sf(survival: Any, x: Any, *parameters: Any) -> Any:
    return np.exp(logsf(survival, x, *parameters))


def cdf(survival: Any, x: Any, *parameters: Any) -> Any:
    return -np.expm1(logsf(survival, x, *parameters))


def normal_pdf(x: Any, loc: Any, scale: Any) -> Any:
    """In SciPy's order of operations, so that it underflows alike."""
    return np.exp(-(standardise(x, loc, scale) ** 2) / 2.0) / np.sqrt(2 * np.pi) / scale


def lower_tail(standard: Any, x: Any, loc: Any, scale: Any) -> Any:
    return standard(standardise(x, loc, scale))


def upper_tail(standard: Any, x: Any, loc: Any, scale: Any) -> Any:
    return standard(-standardise(x, loc, scale))


_CONTINUOUS: list[Any] = [norm, halfnorm, truncnorm, lognorm, uniform, loguniform, expon, laplace]
_CONTINUOUS += [cauchy, halfcauchy, t, gamma, chi2, invgamma, beta, weibull_min]
_CONTINUOUS += [logistic, rayleigh, gumbel_r, genextreme, pareto]
_DISCRETE: list[Any] = [poisson, binom, bernoulli, nbinom, multinomial]
_SURVIVAL = {"expon": expon_survival, "weibull_min": weibull_survival, "lognorm": lognorm_survival}
_FAMILIES = {f.__name__: f for f in [*_CONTINUOUS, *_DISCRETE, multivariate_normal]}
_NORMAL = {
    "pdf": (normal_pdf,),
    "cdf": (lower_tail, special.ndtr),
    "sf": (upper_tail, special.ndtr),
    "logcdf": (lower_tail, special.log_ndtr),
    "logsf": (upper_tail, special.log_ndtr),
}


def family_of(thing: Any) -> str | None:
    """The name of a distribution of `scipy.stats`, which only the user imports."""
    stats = sys.modules.get("scipy.stats")
    return next((name for name in _FAMILIES if stats and thing is getattr(stats, name)), None)


def unfrozen(thing: Any) -> Any:
    """The univariate distribution of `scipy.stats` that a frozen one was made from, or None."""
    if not str(type(thing).__module__).startswith("scipy.stats."):
        return None
    copy = getattr(thing, "dist", None)
    original = getattr(sys.modules["scipy.stats"], str(getattr(copy, "name", "")), None)
    return original if type(original) is type(copy) else None


def method_of(family: str, method: Any) -> tuple[tuple[Callable[..., Any], ...], inspect.Signature]:
    """A restatement with its first arguments, and the signature by which SciPy takes the others."""
    standard = _FAMILIES[family]
    names = list(inspect.signature(standard).parameters)
    defaults: dict[str, Any] = {}
    methods: dict[str, Any] = {"logpdf": (standard,)}
    if standard in _DISCRETE:
        methods = {"logpmf": (standard,), "pmf": (pmf, standard)}
    elif standard in _CONTINUOUS:
        methods = {"logpdf": (logpdf, standard), "pdf": (pdf, standard)}
        methods |= _NORMAL if standard is norm else {}
        if survival := _SURVIVAL.get(family):
            methods |= {tail.__name__: (tail, survival) for tail in (logsf, sf, cdf)}
        names[0], defaults = "x", {"loc": 0.0, "scale": 1.0}
    else:
        defaults = {"mean": None, "cov": 1.0}
    if method not in methods:
        raise NotImplementedError(f"{family}.{method} is not supported")
    kind, required = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
    defaults = dict.fromkeys(names, required) | defaults
    parameters = [inspect.Parameter(name, kind, default=value) for name, value in defaults.items()]
    return methods[method], inspect.Signature(parameters)
