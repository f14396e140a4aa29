"""Each posterior as a plain NumPy density and as a PyMC model.

Densities take their array module last, so that JAX runs the same text.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import automatic_gradients as written
import numpy as np

POSTERIORDB = Path(__file__).parents[4] / "shared" / "data" / "posteriordb"


@dataclass(frozen=True, eq=False)
class Problem:
    logdensity: Callable
    model: Callable  # declares PyMC variables, given the module and `args`
    args: tuple
    start: np.ndarray  # in free coordinates; chains begin within 1 of it
    positive: tuple[int, ...] = ()
    by_hand: Callable | None = None

    @property
    def bounds(self):
        return [(0, None) if i in self.positive else None for i in range(len(self.start))]


def normal(residuals, sigma, xp):
    return -0.5 * xp.sum((residuals / sigma) ** 2) - len(residuals) * xp.log(sigma)


def kidiq(p, iq, score, xp=np):
    return normal(score - p[0] - p[1] * iq, p[2], xp) - xp.log1p((p[2] / 2.5) ** 2)


def kilpisjarvi(p, x, y, means, scales, xp=np):
    return normal(y - p[0] - p[1] * x, p[2], xp) - 0.5 * xp.sum(((p[:2] - means) / scales) ** 2)


def autoregression(p, lagged, y, xp=np):
    prior = -0.005 * xp.sum(p[:-1] ** 2) - xp.log1p((p[-1] / 2.5) ** 2)
    return prior + normal(y - p[0] - lagged @ p[1:-1], p[-1], xp)


def mixture(p, y, xp=np):
    """The last parameter is the log odds of the first component."""
    log_share, log_rest = -xp.logaddexp(0, -p[4]), -xp.logaddexp(0, p[4])
    first = log_share - xp.log(p[2]) - 0.5 * ((y - p[0]) / p[2]) ** 2
    second = log_rest - xp.log(p[3]) - 0.5 * ((y - p[1]) / p[3]) ** 2
    prior = 5 * (log_share + log_rest) - xp.sum(p[:4] ** 2) / 8
    return prior + xp.sum(xp.logaddexp(first, second))


def gaussian_model(pm, scales):
    pm.Normal("x", 0, scales)


def schools_model(pm, y, sigma):
    effects = pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * pm.Normal("z", shape=len(y))
    pm.Normal("y", effects, sigma, observed=y)


def logistic_model(pm, features, y):
    pm.Bernoulli("y", logit_p=features @ pm.Normal("x", shape=features.shape[1]), observed=y)


def regression_model(pm, features, y):
    mean = features @ pm.Normal("x", 0, 10, shape=features.shape[1])
    pm.Normal("y", mean, pm.math.exp(pm.Normal("log_sigma", 0, 10)), observed=y)


def kidiq_model(pm, iq, score):
    pm.Normal("y", pm.Flat("a") + pm.Flat("b") * iq, pm.HalfCauchy("sigma", 2.5), observed=score)


def kilpisjarvi_model(pm, x, y, means, scales):
    line = pm.Normal("line", means, scales)
    pm.Normal("y", line[0] + line[1] * x, pm.HalfFlat("sigma"), observed=y)


def autoregression_model(pm, lagged, y):
    mean = pm.Normal("a", 0, 10) + lagged @ pm.Normal("b", 0, 10, shape=lagged.shape[1])
    pm.Normal("y", mean, pm.HalfCauchy("sigma", 2.5), observed=y)


def mixture_model(pm, y):
    mu, sigma = pm.Normal("mu", 0, 2, shape=2, initval=[-2, 2]), pm.HalfNormal("sigma", 2, shape=2)
    share = pm.Beta("share", 5, 5)
    pm.NormalMixture("y", pm.math.stack([share, 1 - share]), mu, sigma, observed=y)


def all_problems():
    return _synthetic() | _from_posteriordb()


def _synthetic():
    rng = np.random.default_rng(0)
    scales = np.geomspace(0.1, 10, 100)
    effects = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
    wide, narrow = rng.normal(size=(1000, 25)), rng.normal(size=(100, 5))
    labels = (rng.logistic(size=1000) < wide @ rng.normal(0, 0.3, 25)).astype(float)
    responses = narrow @ rng.normal(size=5) + rng.normal(size=100)

    def problem(name, model, args, dim):
        by_hand = getattr(written, f"{name}_by_hand")
        return Problem(getattr(written, name), model, args, np.zeros(dim), by_hand=by_hand)

    return {
        "gaussian": problem("gaussian", gaussian_model, (scales,), 100),
        "schools": problem("schools", schools_model, effects, 10),
        "logistic": problem("logistic", logistic_model, (wide, labels), 25),
        "regression": problem("regression", regression_model, (narrow, responses), 6),
    }


def _from_posteriordb():
    if not POSTERIORDB.exists():
        print(f"Leaving out the posteriordb models: {POSTERIORDB} is absent.", file=sys.stderr)
        return {}

    def data(prefix, *keys):
        content = json.loads(next(POSTERIORDB.glob(f"{prefix}*.json")).read_text())["data"]
        return tuple(np.array(content[key], float) for key in keys)

    x, y, *prior = data("kilpisjarvi", "x", "y", "pmualpha", "pmubeta", "psalpha", "psbeta")
    temperatures = x, y, *np.reshape(prior, (2, 2))
    (series,) = data("arK", "y")
    lagged = np.column_stack([series[5 - lag : -lag] for lag in range(1, 6)]), series[5:]
    children, points = data("kidiq", "mom_iq", "kid_score"), data("low_dim", "y")
    return {
        "kidiq": Problem(kidiq, kidiq_model, children, np.zeros(3), (2,)),
        "kilpisjarvi": Problem(kilpisjarvi, kilpisjarvi_model, temperatures, np.r_[9, 0, 0], (2,)),
        "arK": Problem(autoregression, autoregression_model, lagged, np.zeros(7), (6,)),
        "mixture": Problem(mixture, mixture_model, points, np.r_[-2, 2, 0, 0, 0], (2, 3)),
    }
