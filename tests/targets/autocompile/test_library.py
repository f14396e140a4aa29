"""Every allowed call gives what the library gives, at ordinary and at awkward points."""

import math  # noqa: F401
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, interpolate, linalg, special, stats  # noqa: F401

from ensemblemcmc.targets.autocompile import calls
from ensemblemcmc.targets.restated import RESTATED, distributions

T = np.linspace(0.1, 5, 7)
K = np.array([0, 1, 1, 0, 3, 2, 1])
M = np.random.default_rng(3).normal(size=(4, 4))
COV = M @ M.T + np.eye(4)
FROZEN, FROZEN_PAIR = stats.gamma(2.0, scale=3), stats.multivariate_normal(M[0], COV)
CURVE = interpolate.interp1d(T, np.sin(T), bounds_error=False, fill_value=7.0)
WEIGHTS = np.cos(np.arange(1.0, 200.0))


def digest(value):
    """One number that depends on every element and on its place."""
    flat = np.ravel(np.atleast_1d(np.array(value, float) + 0.0))
    return np.sum(flat * WEIGHTS[: len(flat)]) + np.ndim(value)


def selecting(expressions):
    """One function for many expressions, since compiling has a fixed cost."""
    lines = [f"    if which[0] == {i}: return digest({e})" for i, e in enumerate(expressions)]
    namespace = dict(globals())
    exec("\n".join(["def f(x, which):", "    a, b, c, d = x", *lines, "    return 0.0"]), namespace)
    return namespace["f"]


UNARY = """exp expm1 log log1p log2 log10 sqrt sin cos tan sinh cosh tanh arcsin arccos arctan
arcsinh arctanh fabs exp2 cbrt radians deg2rad degrees rad2deg floor ceil rint sign abs negative
square isfinite isinf isnan logical_not"""
BINARY = """arctan2 hypot logaddexp add subtract multiply divide power remainder less greater
minimum maximum logical_and logical_or floor_divide equal not_equal less_equal greater_equal"""
MATH = """exp expm1 log log1p log2 log10 sqrt sin cos tan sinh cosh tanh asin acos atan asinh atanh
erf erfc lgamma gamma fabs isfinite isinf isnan floor ceil"""
SPECIAL = "erf erfc ndtr log_ndtr expit log_expit logit gammaln gamma factorial"
GROUPS = {
    "unary": [f"np.{name}(a)" for name in UNARY.split()] + ["np.arccosh(1 + a)"],
    "binary": [f"np.{name}(a, b)" for name in BINARY.split()] + ["(x ** b)[0]", "(x ** 0.5)[0]"],
    "math": [f"math.{name}(a)" for name in MATH.split()]
    + ["math.acosh(1 + a)", "math.pow(a, b)", "math.atan2(a, b)", "math.hypot(a, b)"],
    "special": [f"special.{name}(a)" for name in SPECIAL.split()]
    + [f"special.{name}(a, b)" for name in ("xlogy", "xlog1py", "betaln")]
    + ["special.logsumexp(x)", "special.logsumexp(M * x, axis=1)", "special.softmax(x)"],
    "reductions": [
        *(f"np.{name}(x)" for name in ("prod", "any", "all", "amin", "amax", "nansum", "cumsum")),
        *(f"(x > 0.3).{name}()" for name in ("sum", "any", "all", "mean")),
        *("(M * a).min(0)", "(M * a).max(axis=-1, keepdims=True)", "(M * a).mean(1)"),
        *("np.var(x)", "x.std()", "np.average(T[:4], weights=x)", "np.linalg.norm(x)"),
        *("np.trace(M * a)", "np.sum(K * 3 // 2) * a", "np.inner(x, M[1])", "np.vdot(x, x)"),
    ],
    "options": [
        *("(M * a).std(0, ddof=1)", "np.linalg.norm(M * x, axis=1)", "np.arange(0.1, 1, a / 3)"),
        *("special.logsumexp(M, 1, b=x, keepdims=True)", "np.linspace(a, b, 4, endpoint=False)"),
        *("np.split(x, [1, -1])[1]", "np.split(M * a, 2)[1]", "np.tile(x, 2)", "x.repeat(3)"),
        *("np.roll(x, -5)", "np.flip(x)", "np.sinc(a)", "np.heaviside(x, b)", "np.isneginf(x)"),
        *("x.clip(min=0.3)", "np.average(x)", "(M * a).diagonal()", "special.log_softmax(x)"),
    ],
    "zeros": ["np.arctan2(-max(0, a), -1)", "np.tanh(T / -max(0, a))", "math.atan2(0, -max(0, a))"],
    "making": [
        *("np.ones((2, 3)) * a", "np.full(3, a)", "np.full_like(K, 2.7)", "np.ones_like(x)"),
        *("np.eye(3)", "np.identity(2)", "np.arange(7, 1, -2)", "np.linspace(a, b, 5)"),
        *("np.logspace(a, b, 3)", "np.array([[a, 1], [2, b]])", "(K * 1.5).astype(int)"),
        *("np.diag(x)", "np.diag(M[:3])", "np.outer(x, T)", "np.subtract.outer(x, T)"),
        *("np.float64(a)", "np.empty(0)", "np.empty_like(x).size", "np.zeros(2, 'bool')"),
    ],
    "arranging": [
        *("np.concatenate((x, K))", "np.hstack([a, x])", "np.append(x, 1)", "np.stack([x, x])"),
        *("np.vstack([x, M[0]])", "np.column_stack((T, K))", "M.T.flatten()", "M.ravel()"),
        *("M.reshape(2, -1)", "np.reshape(M[:3], (2, 3, 2))", "M.transpose()", "x.copy().shape"),
    ],
    "indexing": [
        *("T[::-1]", "T[-3:]", "T[1:-1:2]", "T[5:99]", "T[4:2]", "T[K]", "T[T > a]", "T[-K]"),
        *("M[1, ::2]", "M[:, -1]", "M[..., None]", "M[x > 0.3]", "M[:, [2, 0]]", "M[K, K[::-1]]"),
        *("T[np.where(T > a)]", "np.nonzero(K)[0]", "M[np.diag_indices_from(M)]", "M[K, 1]"),
        *(
            "np.where(T > a, T, 0)",
            "T[~(T > a) | (K == 1)]",
            "(a, 2, c)[K[1]]",
            "(T > a) * (K > 0) + (T > 4)",
        ),
    ],
    "calculus": [
        *("np.clip(T, a, b)", "x.clip(0.3, None)", "np.diff(x)", "np.trapezoid(T * a, T)"),
        *("integrate.trapezoid(x, dx=0.5)", "integrate.cumulative_trapezoid(x, T[:4], initial=0)"),
        *("np.polyval(x, T)", "np.polynomial.polynomial.polyval(T, x)", "np.interp(x, T, K)"),
        *("np.poly1d(x)(T)", "CURVE(x)", "np.nan_to_num(x, nan=2)", "np.count_nonzero(x)"),
        *("np.argmin(x)", "x.argmax()", "np.convolve(T, x)", "np.convolve(T, x, 'same')"),
        "np.convolve(T, x[:3], mode='valid')",
    ],
    "algebra": [
        *("M @ x", "x.dot(M)", "np.matmul(M, M * a)", "np.linalg.solve(M, x)"),
        *("np.linalg.inv(M * a)", "np.linalg.det(M * a)", "np.linalg.slogdet(M * a)[1]"),
        *("np.linalg.cholesky(COV * a)", "linalg.cholesky(COV + np.diag(x))"),
        *("linalg.solve_triangular(M, x)", "linalg.solve_triangular(M, M * a, lower=True)"),
        *("linalg.cho_solve(linalg.cho_factor(COV * a), x)", "linalg.solve(M, x)"),
        *("linalg.inv(M * a)", "linalg.det(M * a)"),
    ],
}
SHAPES = {"truncnorm": "-c, 1 + d", "loguniform": "c / 100, 20 + d", "beta": "c, d"}
SHAPES |= dict.fromkeys(["lognorm", "t", "gamma", "chi2", "invgamma", "weibull_min"], "c")
SHAPES |= dict.fromkeys(["norm", "halfnorm", "uniform", "expon", "laplace", "cauchy"], "")
SHAPES |= dict.fromkeys(["halfcauchy", "logistic", "rayleigh", "gumbel_r"], "")
SHAPES |= {"genextreme": "c - 0.5", "pareto": "c"}
GROUPS["logpdf"] = [
    f"stats.{f}(*[{s}], loc=0.05, scale=1 + b).logpdf(a)" for f, s in SHAPES.items()
]
GROUPS["distributions"] = [
    *(f"stats.norm.{method}(a, b, c)" for method in ("cdf", "sf", "logcdf", "logsf")),
    *("np.log(stats.norm.pdf(a * 1e-9, scale=1e-9))", "np.log(stats.expon.pdf(a, 0, b))"),
    *("stats.poisson.logpmf(K, a).sum()", "stats.poisson.pmf(b // 1, mu=a)"),
    *("stats.binom.logpmf(K, 3, a).sum()", "stats.bernoulli.logpmf(1, a)"),
    *("stats.nbinom.logpmf(K, a, b).sum()", "FROZEN.logpdf(x).sum()", "FROZEN_PAIR.logpdf(x)"),
    "stats.multivariate_normal.logpdf(M, mean=x, cov=COV * a)",
    "stats.multivariate_normal(cov=COV).logpdf(x)",
    *("stats.weibull_min.logsf(a, b, scale=c)", "stats.expon.sf(a)", "stats.lognorm(b).cdf(a)"),
    *("stats.multinomial.logpmf(K[:4], 2, x / x.sum())", "stats.pareto.logpdf(1 + a, b)"),
]


@pytest.mark.parametrize("group", GROUPS)
def test_calls_match_the_library(compiled, compare, group):
    function, which = selecting(GROUPS[group]), np.zeros(1, int)
    code = compiled(function, which)
    for number, expression in enumerate(GROUPS[group]):
        which[0] = number
        compare(code, lambda x: function(x, which), expression)


ZEROS = [
    *("2.0 * (-3 * max(0, a))", "-max(0, a) * T[1]", "max(0, a) // -3 * 1.0", "max(0, a) % -3 / 2"),
    *("np.sign(a)", "np.cumsum(x)[0]", "np.clip(x, 0, 1)[0]", "(x ** 0.5)[0]"),
]
POLES = ["np.tanh(T / ({}))", "np.tanh(np.power({}, -3.0))", "np.arctan2({}, -1)"]


def test_the_sign_of_a_zero_never_decides_against_python(compiled):
    expressions = [pole.format(zero) for zero in ZEROS[:1] for pole in POLES[1:]]
    expressions += [*map(POLES[0].format, ZEROS), "np.arctan2(0, -2.0 * -max(0, a))"]
    function, which = selecting(expressions), np.zeros(1, int)
    code = compiled(function, which)
    for which[0], expression in enumerate(expressions):
        assert code(np.full(4, 4.0)) is not None, expression
        for x in np.outer([0.0, -0.0, -1.0], np.ones(4)):
            with np.errstate(all="ignore"):
                assert code(x) in (None, pytest.approx(function(x, which))), (expression, x)


def test_zeros_from_plain_arithmetic_stay_compiled(check):
    def function(x):
        gaps = (T[:, None] - T) * x[0]
        distances = np.sqrt(gaps**2)
        terms = np.where(distances > 0, 1 / distances, 0) + special.log_ndtr(K * x[1])
        return np.sum(np.tanh(1 / gaps) + np.arctan2(gaps, -1) + terms)

    check(function)


def test_every_allowed_call_is_tested():
    tested = set(re.findall(r"\w+", repr(GROUPS)))
    tested |= {"absolute", "asarray", "atleast_1d", "diag_indices", "errstate", "ndim", "trapz"}
    paths = [p for p in (*calls.RULES, *RESTATED) if p.startswith(("numpy", "scipy", "math"))]
    assert {path.rpartition(".")[2] for path in paths} - tested <= {"zeros_like"}
    assert set(distributions._FAMILIES) <= tested


def sliced(x, ends):
    return digest(T[ends[0] : ends[1] : 2]) + digest(T[ends[0] :]) + T[ends[2]]


@pytest.fixture(scope="module")
def slicer(compiled):
    ends = np.zeros(3, int)
    return compiled(sliced, ends), ends


@given(st.lists(st.integers(-10, 10) | st.integers(-(2**62), 2**62), min_size=3, max_size=3))
def test_any_subscript_is_pythons_or_left_to_it(slicer, values):
    code, ends = slicer
    ends[:] = values
    expected = pytest.approx(sliced(None, ends)) if -7 <= ends[2] < 7 else None
    assert code(np.zeros(4)) == expected
