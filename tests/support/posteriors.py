"""Five posteriors of posteriordb (stan-dev/posteriordb), with the summaries of its reference draws.

The densities are in the models' own, constrained parameters, and are -inf outside the support.
"""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pytest

FOLDER = Path(__file__).parents[3] / "shared" / "data" / "posteriordb"
FILES = {
    "kidiq": "kidiq-kidscore_momiq",
    "kilpisjarvi": "kilpisjarvi_mod-kilpisjarvi",
    "gauss_mix": "low_dim_gauss_mix-low_dim_gauss_mix",
    "arK": "arK-arK",
    "eight_schools": "eight_schools-eight_schools_noncentered",
}
REFERENCE_DRAWS = 10_000
FREE, POSITIVE = (-math.inf, math.inf), (0.0, math.inf)


class Posterior(NamedTuple):
    logdensity: Callable[..., float]  # a Numba function of (position, *args)
    args: tuple
    bounds: list[tuple[float, float]]
    start: np.ndarray  # a plausible guess, inside the support
    reference: dict[str, dict[str, float]]  # mean, sd, q05, q50 and q95 by name
    #: From positions to the quantities of `reference`, along the last axis.
    reported: Callable[[np.ndarray], np.ndarray] = np.asarray

    def summary(self, statistic):
        return np.array([row[statistic] for row in self.reference.values()])


def load(name):
    """The posterior of a name in `FILES`. Skips the running test if the data are absent."""
    path = FOLDER / f"{FILES[name]}.json"
    if not path.exists():
        pytest.skip(f"the posteriordb data are not in {FOLDER}")
    content = json.loads(path.read_text())
    data = {key: np.array(value, float)[()] for key, value in content["data"].items()}
    logdensity, args, bounds, start, *reported = _MODELS[name](data)
    start = np.array(start, float)
    return Posterior(logdensity, args, bounds, start, content["reference"], *reported)


@numba.njit(cache=True, nogil=True)
def _line(intercept, slope, sigma, x, y):
    squares = 0.0
    for i in range(len(y)):
        squares += (y[i] - intercept - slope * x[i]) ** 2
    return -squares / (2 * sigma**2) - len(y) * math.log(sigma)


@numba.njit(cache=True, nogil=True)
def kidiq(p, iq, score):
    if p[2] <= 0:
        return -math.inf
    return _line(p[0], p[1], p[2], iq, score) - math.log1p((p[2] / 2.5) ** 2)


@numba.njit(cache=True, nogil=True)
def kilpisjarvi(p, x, y, means, scales):
    if p[2] <= 0:
        return -math.inf
    prior = ((p[0] - means[0]) / scales[0]) ** 2 + ((p[1] - means[1]) / scales[1]) ** 2
    return _line(p[0], p[1], p[2], x, y) - prior / 2


@numba.njit(cache=True, nogil=True)
def gauss_mix(p, y):
    mu1, mu2, sigma1, sigma2, theta = p[0], p[1], p[2], p[3], p[4]
    if mu1 >= mu2 or sigma1 <= 0 or sigma2 <= 0 or not 0 < theta < 1:
        return -math.inf
    total = 4 * math.log(theta * (1 - theta)) - (mu1**2 + mu2**2 + sigma1**2 + sigma2**2) / 8
    height1, height2 = math.log(theta / sigma1), math.log((1 - theta) / sigma2)
    product = 1.0  # of 1,000 factors from 1 to 2, which saves as many logarithms
    for value in y:
        a = height1 - ((value - mu1) / sigma1) ** 2 / 2
        b = height2 - ((value - mu2) / sigma2) ** 2 / 2
        total += max(a, b)
        product *= 1 + math.exp(-abs(a - b))
    return total + math.log(product)


@numba.njit(cache=True, nogil=True)
def autoregression(p, y):
    lags, sigma = len(p) - 2, p[-1]
    if sigma <= 0:
        return -math.inf
    total = -math.log1p((sigma / 2.5) ** 2) - (len(y) - lags) * math.log(sigma)
    for k in range(lags + 1):
        total -= p[k] ** 2 / 200
    squares = 0.0
    for t in range(lags, len(y)):
        residual = y[t] - p[0]
        for k in range(1, lags + 1):
            residual -= p[k] * y[t - k]
        squares += residual**2
    return total - squares / (2 * sigma**2)


@numba.njit(cache=True, nogil=True)
def eight_schools(p, y, sigma):
    mu, tau = p[-2], p[-1]
    if tau <= 0:
        return -math.inf
    total = -(mu**2) / 50 - math.log1p((tau / 5) ** 2)
    for j in range(len(y)):
        total -= (p[j] ** 2 + ((y[j] - mu - tau * p[j]) / sigma[j]) ** 2) / 2
    return total


def _school_effects(p):
    return np.concatenate([p[..., -2:-1] + p[..., -1:] * p[..., :-2], p[..., -2:]], axis=-1)


_MODELS = {
    "kidiq": lambda d: (
        kidiq,
        (d["mom_iq"], d["kid_score"]),
        [FREE, FREE, POSITIVE],
        [20, 0.5, 15],
    ),
    "kilpisjarvi": lambda d: (
        kilpisjarvi,
        (d["x"], d["y"], (d["pmualpha"], d["pmubeta"]), (d["psalpha"], d["psbeta"])),
        [FREE, FREE, POSITIVE],
        [9, 0, 1],
    ),
    "gauss_mix": lambda d: (
        gauss_mix,
        (d["y"],),
        [FREE, FREE, POSITIVE, POSITIVE, (0.0, 1.0)],
        [-2, 2, 1, 1, 0.5],
    ),
    "arK": lambda d: (autoregression, (d["y"],), [FREE] * 6 + [POSITIVE], [0] * 6 + [0.5]),
    "eight_schools": lambda d: (
        eight_schools,
        (d["y"], d["sigma"]),
        [FREE] * 9 + [POSITIVE],
        [0] * 9 + [2],
        _school_effects,
    ),
}
