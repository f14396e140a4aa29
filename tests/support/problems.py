"""Posteriors of many kinds, each with a start that is only a guess. The data are simulated."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np

FREE, POSITIVE = (-math.inf, math.inf), (0.0, math.inf)
compiled = numba.njit(cache=True, nogil=True, error_model="numpy")


class Problem(NamedTuple):
    logdensity: Callable[..., float]  # a Numba function that is -inf outside the bounds
    args: tuple
    bounds: list[tuple[float, float]] | None
    start: np.ndarray
    marginals: dict | None = None  # SciPy distributions by index, where they are known


@compiled
def _banana(x):
    return -(x[0] ** 2) / 200 - (x[1] + 0.03 * (x[0] ** 2 - 100)) ** 2 / 2


def banana():
    """The strongly twisted Gaussian of Haario, Saksman and Tamminen (1999) has 0.1 for 0.03."""
    from scipy import stats

    return Problem(_banana, (), None, np.array([5.0, -5.0]), {0: stats.norm(0, 10)})


@compiled
def _squared_radius(x, mean, whitening):
    total = 0.0
    for i in range(len(x)):
        white = 0.0
        for j in range(len(x)):
            white += whitening[i, j] * (x[j] - mean[j])
        total += white * white
    return total


@compiled
def _gaussian(x, mean, whitening):
    return -_squared_radius(x, mean, whitening) / 2


@compiled
def _student(x, mean, whitening):
    return -(3 + len(x)) / 2 * math.log1p(_squared_radius(x, mean, whitening) / 3)


def _elliptical(logdensity, scales, marginal):
    dim = len(scales)
    rng = np.random.default_rng(dim)
    root = rng.normal(size=(dim, dim + 2))
    root = np.linalg.cholesky(np.corrcoef(root))
    mean = 3 * scales * rng.normal(size=dim)
    marginals = dict(enumerate(map(marginal, mean, scales)))
    return Problem(logdensity, (mean, np.linalg.inv(root) / scales), None, scales, marginals)


def student():
    """Three degrees of freedom, in five dimensions."""
    from scipy import stats

    return _elliptical(_student, np.ones(5), lambda mean, scale: stats.t(3, mean, scale))


def gaussian():
    from scipy import stats

    return _elliptical(_gaussian, np.logspace(-1, 1, 30), stats.norm)


def scales():
    from scipy import stats

    return _elliptical(_gaussian, np.logspace(-8, 8, 9), stats.norm)


@compiled
def _two_modes(x):
    wide = math.log(0.75) - (x**2).sum() / 2
    narrow = math.log(0.25 * 2 ** len(x)) - 2 * ((x - 4) ** 2).sum()
    return np.logaddexp(wide, narrow)


def two_modes():
    """A quarter of the mass is in a narrower mode, eight deviations from the start."""
    from scipy import stats

    grid = np.linspace(-8, 8, 16_001)
    masses = np.diff(0.75 * stats.norm.cdf(grid) + 0.25 * stats.norm.cdf(grid, 4, 0.5))
    marginal = stats.rv_histogram((masses, grid), density=False)
    return Problem(_two_modes, (), None, np.full(4, 0.5), dict.fromkeys(range(4), marginal))


@compiled
def _funnel(x):
    if abs(x[0]) > 500:
        return -math.inf
    return -(x[0] ** 2) / 18 - (len(x) - 1) * x[0] / 2 - (x[1:] ** 2).sum() * math.exp(-x[0]) / 2


def funnel(dim=10):
    """Neal (2003)."""
    from scipy import stats

    return Problem(_funnel, (), None, np.ones(dim), {0: stats.norm(0, 3)})


@compiled
def _gamma(x):
    return math.log(x[0]) - x[0] / 50 if x[0] > 0 else -math.inf


def one_parameter():
    from scipy import stats

    return Problem(_gamma, (), [POSITIVE], np.ones(1), {0: stats.gamma(2, scale=50)})


@compiled
def _edges(x):
    if x[:3].min() <= 0 or x[1] >= 1 or not -3 < x[3] < 5:
        return -math.inf
    return -x[0] - math.log(x[1]) / 2 + math.log1p(-x[1]) - (x[2] + 2) ** 2 / 2


def edges():
    """Each density is highest at a bound, or flat."""
    from scipy import stats

    marginals = stats.expon(), stats.beta(0.5, 2), stats.truncnorm(2, 40, -2), stats.uniform(-3, 8)
    bounds = [POSITIVE, (0, 1), POSITIVE, (-3, 5)]
    return Problem(_edges, (), bounds, np.array([3, 0.5, 1, 0]), dict(enumerate(marginals)))


@compiled
def _populations(p, years):
    """Logarithms of Lotka-Volterra prey and predators, by the midpoint rule."""
    prey, predators, step = math.log(p[4]), math.log(p[5]), 0.25
    path = np.empty((years, 2))
    for year in range(years):
        path[year] = prey, predators
        for _ in range(4):
            half_prey = prey + step / 2 * (p[0] - p[1] * math.exp(predators))
            half_predators = predators + step / 2 * (p[3] * math.exp(prey) - p[2])
            prey += step * (p[0] - p[1] * math.exp(half_predators))
            predators += step * (p[3] * math.exp(half_prey) - p[2])
    return path


@compiled
def _ode(p, log_counts):
    if p.min() <= 0:
        return -math.inf
    residuals = (log_counts - _populations(p, len(log_counts))) / p[6:]
    total = -(residuals**2).sum() / 2 - len(log_counts) * math.log(p[6] * p[7])
    total -= 2 * ((p[0] - 1) ** 2 + (p[2] - 1) ** 2 + (10 * p[1] - 0.5) ** 2)
    total -= 2 * (10 * p[3] - 0.5) ** 2
    for i in range(4, 8):
        total -= math.log(p[i]) + math.log(p[i] / (10 if i < 6 else 0.37)) ** 2 / 2
    return total if math.isfinite(total) else -math.inf


def ode():
    """The model and priors of Carpenter's (2018) case study of lynx and hares."""
    path = _populations.py_func(np.array([0.55, 0.028, 0.8, 0.024, 34, 6]), 21)
    log_counts = path + 0.25 * np.random.default_rng(1).normal(size=path.shape)
    start = np.array([0.7, 0.04, 0.7, 0.03, 30, 5, 0.5, 0.5])
    return Problem(_ode, (log_counts,), [POSITIVE] * 8, start)


@compiled
def _process(p, x, y):
    mean, amplitude, length, noise = p
    if p[1:].min() <= 0:
        return -math.inf
    total = -(mean**2) / 50 - amplitude**2 / 8 - noise**2 / 2 + math.log(length) - length / 2
    root, white = np.empty((len(x), len(x))), y - mean
    for i in range(len(x)):
        for j in range(i + 1):
            entry = amplitude**2 * math.exp(-(((x[i] - x[j]) / length) ** 2) / 2)
            for k in range(j):
                entry -= root[i, k] * root[j, k]
            root[i, j] = entry / root[j, j] if j < i else np.sqrt(entry + noise**2)
            white[i] = white[i] - root[i, j] * white[j] if j < i else white[i] / root[i, i]
        total -= white[i] ** 2 / 2 + np.log(root[i, i])
    return total if math.isfinite(total) else -math.inf


def gaussian_process():
    rng = np.random.default_rng(2)
    x = np.sort(rng.uniform(0, 10, 16))
    y = 1 + np.sin(x) + 0.3 * rng.normal(size=len(x))
    return Problem(_process, (x, y), [FREE] + [POSITIVE] * 3, np.array([0.0, 1, 1, 1]))


@compiled
def _hierarchy(p, groups, x, y):
    mean, slope, spread, noise, effects = p[0], p[1], p[2], p[3], p[4:]
    if spread <= 0 or noise <= 0:
        return -math.inf
    total = -(mean**2 + slope**2) / 200 - (spread**2 + noise**2) / 2
    total -= ((effects - mean) ** 2).sum() / (2 * spread**2) + len(effects) * math.log(spread)
    squares = 0.0
    for i in range(len(y)):
        squares += (y[i] - effects[groups[i]] - slope * x[i]) ** 2
    return total - squares / (2 * noise**2) - len(y) * math.log(noise)


def hierarchy():
    """A regression with 46 centred intercepts, for groups of uneven sizes."""
    rng = np.random.default_rng(3)
    groups = np.repeat(np.arange(46), rng.geometric(0.15, 46))
    x = rng.normal(size=len(groups))
    y = rng.normal(1.5, 0.5, 46)[groups] - 0.7 * x + 0.7 * rng.normal(size=len(x))
    bounds = [FREE, FREE, POSITIVE, POSITIVE] + [FREE] * 46
    return Problem(_hierarchy, (groups, x, y), bounds, np.array([0.0, 0, 1, 1] + [0] * 46))


@compiled
def _logistic(p, signed):
    total = -(p**2).sum() / 50
    for row in signed:
        margin = 0.0
        for j in range(len(p)):
            margin += row[j] * p[j]
        total -= np.logaddexp(0, -margin)
    return total


def logistic():
    rng = np.random.default_rng(4)
    x = rng.normal(size=(100, 15)) + rng.normal(size=(100, 1))
    signs = np.sign(x @ rng.normal(0, 0.5, 15) + rng.logistic(size=100))
    return Problem(_logistic, (x * signs[:, None],), None, np.zeros(15))


@compiled
def _spectrum(p, x, y):
    if not (0 < p[0] < 50 and 0 < p[1] < 10 and 0.1 < p[2] < 3 and 0 < p[3] < 50 and 0 < p[4] < 3):
        return -math.inf
    rates = p[0] * np.exp(-(((x - p[1]) / p[2]) ** 2) / 2) + p[3] * np.exp(-p[4] * x)
    return (y * np.log(rates) - rates).sum()


def spectrum():
    """Counts from a faint line on a falling background, with a box for a prior."""
    x = np.linspace(0, 10, 40)
    rates = 7 * np.exp(-2 * (x - 6) ** 2) + 20 * np.exp(-0.25 * x)
    y = np.random.default_rng(5).poisson(rates).astype(float)
    bounds = [(0, 50), (0, 10), (0.1, 3), (0, 50), (0, 3)]
    return Problem(_spectrum, (x, y), bounds, np.array([5.0, 5.5, 1, 10, 0.5]))
