import math

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, interpolate, linalg, sparse, special, stats

RNG = np.random.default_rng(0)
A, B, WIDE = RNG.normal(size=(7, 6)), RNG.normal(size=(3, 4)), RNG.normal(size=(17, 17))
Y, GROUP, COUNTS = RNG.normal(size=7), RNG.integers(6, size=70), RNG.poisson(3, 6)
COVARIANCE = A.T @ A + np.eye(6)
PRIORS = {"a": stats.norm(1, scale=2), "b": stats.multivariate_normal(Y[:6], COVARIANCE)}
GRID = np.linspace(-1, 2, 400)
SPLINE, LINES = interpolate.CubicSpline(GRID, np.sin(GRID)), interpolate.interp1d(GRID, GRID**3)
SPARSE = sparse.csr_array(np.where(A > 0, A, 0))


def kernel(x):
    return x[0] * np.exp(-(np.subtract.outer(Y, Y) ** 2) / x[1]) + np.diag(x[2] + 0 * Y)


def filled(x):
    out = np.zeros((3, 4))
    row = out[1]
    row[:] = x[:4]
    out[0, ::2] += x[4] * 2
    out.T[3] *= x[5]
    before = out.copy()
    out[out > 0.5] = 0.1
    np.fill_diagonal(out, x[:3] ** 2)
    x[0] = 7
    return out * before * x[0]


def added_to_data(x):
    residuals = Y.copy()
    residuals -= A @ x
    return residuals


EXPRESSIONS = {
    "indexing": lambda x: x[GROUP] * x[::-1][GROUP] + x[COUNTS > 2].sum() + x[-1] + x[:0].sum(),
    "broadcasting": lambda x: x[:3, None, None] * B + x[None, 2:] / x[3:].reshape(3, 1),
    "axes": lambda x: (
        (A * x).sum(0) * np.sum(A * x**2, axis=1, keepdims=True) * np.mean(A * x, (0, 1))
    ),
    "moments": lambda x: np.var(A * x, axis=1, ddof=1) + x.std() + np.linalg.norm(x),
    "extremes": lambda x: (A * x).max(axis=0) * np.min(x[:5]) + x.prod() + max(x) * min(x[0], 0.5),
    "running": lambda x: np.cumsum(A * x, axis=1) + x.cumprod() + np.diff(x, 2).sum(),
    "joining": lambda x: (
        np.concatenate([x[:2], [1, x[3]], Y]) * np.r_[0, x, x[:4]] + np.append(x, Y[:5])
    ),
    "stacking": lambda x: np.stack([x, x**2], axis=1) @ np.array([[x[0], 1], [2, x[1]]]),
    "rearranging": lambda x: (
        np.tile(x, 2) * np.repeat(np.roll(x, 1), 2) + np.triu(np.outer(x, x)).sum()
    ),
    "products": lambda x: (
        (A @ x) @ A * x.dot(x) + np.dot(x.reshape(2, 3), B).sum() + np.inner(x, x)
    ),
    "large products": lambda x: (WIDE * x[0] + x[1]) @ np.sin(WIDE * x[2]) / 9,
    "einsum": lambda x: np.einsum("ij,j,ik->k", A, x, A * x) + np.einsum("ii", np.outer(x, x)),
    "choices": lambda x: (
        np.where(x > 0.5, x**3, 2.0) + np.clip(x, 0.3, 0.7) + ((x > 0.4) & ~(x > 0.8))
    ),
    "powers": lambda x: x**-2 + x**0.5 + 2**x + x ** x[0] + x**1.5 + x**7 + x**COUNTS + (-x) ** 3,
    "logsumexp": lambda x: (
        special.logsumexp(A * x, axis=1) * special.logsumexp([x[0], x[1]], b=x[2:4])
    ),
    "softmax": lambda x: (
        special.softmax(x) + special.log_softmax(A * x, 1) + np.logaddexp.reduce(x)
    ),
    "math": lambda x: math.log(x[0], 3) * math.exp(x[1]) + math.lgamma(x[2]) + float(x[3]) ** 2,
    "tables": lambda x: np.interp(x, np.sort(Y), A[:, 0] * x[0]) + np.polyval(x, Y[:6]),
    "long tables": lambda x: np.interp(GRID * x[0] * 2, GRID * x[1], np.sin(GRID * x[2])),
    "fixed points": lambda x: np.interp(Y, GRID, np.sin(GRID * x[2])),
    "splines": lambda x: SPLINE(GRID[::3] * x[0] * 2).sum() * SPLINE(x) + LINES(x[1]),
    "sorting": lambda x: np.sort(x * Y[:6]) + np.sinc(x),
    "binning": lambda x: np.bincount(GROUP, weights=x[GROUP] * GRID[:70], minlength=8),
    "sparse": lambda x: SPARSE.T @ np.sin(SPARSE.dot(x)),
    "simplex": lambda x: stats.dirichlet.logpdf(x[:3] / x[:3].sum(), x[3:]),
    "integrals": lambda x: (
        integrate.cumulative_trapezoid(x, Y[:6]) + np.convolve(x, x[:2], "valid")
    ),
    "assignment": filled,
    "in place": added_to_data,
    "pandas": lambda x: pd.Series(Y) - x[0] * pd.Series(Y),
    "solve": lambda x: np.linalg.solve(kernel(x) + A @ A.T[::-1] / 9, Y * x[3]) / 9,
    "determinant": lambda x: np.linalg.slogdet(kernel(x))[1] + np.linalg.inv(kernel(x)),
    "cholesky": lambda x: np.linalg.cholesky(kernel(x) + np.tril(A @ A.T) * x[3] / 99),
    "cho_solve": lambda x: linalg.cho_solve(linalg.cho_factor(kernel(x)), Y * x[3]),
    "fixed solve": lambda x: np.linalg.solve(COVARIANCE, x),
    "normal": lambda x: stats.norm.logpdf(Y, x[0], x[1]) + stats.norm(x[2], scale=x[3]).logcdf(Y),
    "frozen": lambda x: PRIORS["a"].logpdf(x) + PRIORS["a"].pdf(x) + PRIORS["b"].logpdf(x),
    "multivariate": lambda x: stats.multivariate_normal.logpdf(Y, mean=A @ x, cov=kernel(x)),
    "zero mean": lambda x: stats.multivariate_normal(cov=kernel(x)).logpdf(Y),
    "heavy tails": lambda x: (
        stats.t.logpdf(Y, 1 + x[0], x[1], x[2]) + stats.halfcauchy.logpdf(x[3], 0, 5)
    ),
    "positive": lambda x: stats.gamma.logpdf(x, x[0], scale=2) + stats.lognorm.logpdf(x, x[1]),
    "bounded": lambda x: stats.beta.logpdf(x, 5, x[0]) + stats.truncnorm.logpdf(x, -x[1], 2),
    "counts": lambda x: stats.poisson.logpmf(COUNTS, x) + stats.nbinom.logpmf(COUNTS, x[0], x),
    "trials": lambda x: stats.bernoulli.logpmf(Y > 0, special.expit(A @ x)),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_calls_match_the_libraries(name, check_trace):
    def density(x):
        result = np.ravel(EXPRESSIONS[name](x))
        return np.sum(result * np.cos(np.arange(len(result))))

    check_trace(density, np.random.default_rng(1).uniform(0.2, 0.9, (2, 6)))
