import dataclasses
import functools
import math
from concurrent.futures import ThreadPoolExecutor
from math import log

import cloudpickle
import numba
import numpy as np
import pytest
from scipy import special, stats

from ensemblemcmc.targets.gradients.factory import as_differentiable
from ensemblemcmc.targets.gradients.tracing.machine import compile_segments

RNG = np.random.default_rng(0)
FEATURES, Y, GROUP = RNG.normal(size=(90, 3)), RNG.normal(size=90), RNG.integers(3, size=90)
POINTS = [[0.3, 0.8, 1.2], [-0.4, 0.5, 2.0], [0.2, -0.6, 0.7], [1.5, 2.5, -1.0], [6.0, 1.0, 1.1]]


def log_prior(x):
    if -5 < x[0] < 5 and np.all(x[1:] > 0):
        return -log(x[1])
    return -np.inf


def guarded(x):
    prior = log_prior(x)
    if not np.isfinite(prior):
        return -np.inf
    mean, sigma, _ = x
    return prior - 0.5 * np.sum((Y - mean) ** 2) / sigma**2 - len(Y) * math.log(sigma)


def branching(x):
    scale = math.sqrt(x[0]) if x[0] > 0 else 1 - x[0]
    if x[1] > x[2] or x[1] < 0:
        return -scale * x @ x
    return scale * np.sin(x).sum()


def loops(x):
    total, means = 0.0, np.empty(len(Y), dtype=float)
    for i in range(len(Y)):
        means[i] = x[GROUP[i]]
        for j in range(3):
            means[i] += FEATURES[i, j] * x[j]
        total -= math.log1p((Y[i] - FEATURES[i] @ x) ** 2) / math.exp(x[GROUP[i]])
        total += special.logsumexp(FEATURES[i] * x) if i % 2 else x[0]
    return total - np.mean((Y - means) ** 2) + sum(v**2 for v in x)


def recurrence(x):
    variance, total = 1.0, 0.0
    for y in Y:
        variance = 0.1 + x[0] ** 2 * y**2 + variance / (1 + x[1] ** 2)
        total -= np.log(variance) + (y - x[2]) ** 2 / variance
    return total


@dataclasses.dataclass
class Base:
    y: np.ndarray

    def likelihood(self, x):
        self.mean = x[0]
        return -np.sum(self.residuals**2) * math.exp(x[1])

    @property
    def residuals(self):
        return self.y - self.mean


class Model(Base):
    def __call__(self, x):
        import math

        assert isinstance(x, np.ndarray)
        return super().likelihood(np.asarray(x, dtype=np.float64)) + math.cos(x[2])


@numba.njit
def numba_term(x):
    return math.exp(-x * x)


@numba.njit
def numba_density(x):
    total = 0.0
    for i in numba.prange(len(x)):
        total += numba_term(x[i])
    return total


def steps_of(target):
    (stages,) = target._program.code.segments
    return sum(len(stage.steps) for stage in stages)


@pytest.mark.parametrize(
    "function",
    [
        guarded,
        branching,
        loops,
        recurrence,
        Model(Y),
        numba_density,
        functools.partial(lambda f, x: f(x) + log_prior(x), branching),
        lambda x: 0.0,
    ],
)
def test_densities_as_people_write_them(function, check_trace):
    target = check_trace(function, POINTS)
    assert target.is_compiled
    assert not target.notes


def test_an_array_of_one_element_is_a_value():
    assert as_differentiable(lambda x: x[:1] ** 2, (), "traced", [3, 1])([3, 1])[1].tolist() == [
        6,
        0,
    ]


def test_python_loops_become_array_operations():
    assert steps_of(as_differentiable(loops, (), None, POINTS[0])) < 600


def test_a_long_product_becomes_array_operations(check_trace):
    def density(x):
        product = 1.0
        for y in Y:
            product *= 1e100 * (1 + math.exp(-((y - x[0]) ** 2)))
            product *= 1e-100 * (2 + math.sin(x[1] * y + x[2]))
        return log(product)

    assert steps_of(check_trace(density, POINTS)) < 200


def test_tracing_leaves_the_users_objects_alone():
    model, seen = Model(Y), []
    as_differentiable(lambda x: seen.append(x) or model(x), (), "traced", POINTS[0])
    assert isinstance(model.mean, float)
    assert all(type(x) is np.ndarray for x in seen)


def test_a_second_call_reuses_the_code_and_sees_edited_data():
    data, settings = Y.copy(), {"precision": 0.3}

    def density(x):
        return -settings["precision"] * np.sum((data - x[0]) ** 2)

    as_differentiable(density, (), None, [[0.0]])
    compilations = compile_segments.cache_info().misses
    data[:] += 5
    settings["precision"] = 0.7
    _, gradient = as_differentiable(density, (), None, [[0.0]])([1.0])
    assert gradient == pytest.approx(1.4 * np.sum(data - 1))
    assert compile_segments.cache_info().misses == compilations


def test_copies_and_threads_give_the_same_bits():
    target = as_differentiable(guarded, (), None, POINTS[0])
    copy = cloudpickle.loads(cloudpickle.dumps(target))
    positions = np.random.default_rng(1).uniform(0.5, 2, (200, 3))
    with ThreadPoolExecutor(2) as pool:
        threaded = [np.append(*result) for result in pool.map(copy, positions)]
    np.testing.assert_array_equal(threaded, [np.append(*target(x)) for x in positions])


def test_an_evaluator_forgets_a_point_that_was_not_finite():
    target = as_differentiable(loops, (), None, POINTS[0])
    target._fallback = None
    position, gradient, value = np.full(3, np.nan), np.zeros(3), np.zeros(1)
    evaluate = target.evaluator(position, gradient, value)
    evaluate()
    position[:] = POINTS[1]
    evaluate()
    np.testing.assert_array_equal(np.append(value, gradient), np.append(*target(position)))


def unknown_call(x):
    return np.sum(special.j0(x))


def swallowed(x):
    try:
        return np.median(x)
    except:  # noqa: E722
        return 0.3


def many_branches(x):
    total = 0.0
    for y in Y[:20]:
        if y > x[0]:
            total -= (y - x[0]) ** 2
    return total


def aliased(x):
    a = b = Y[:3].copy()
    a += x
    return np.sum(b * x)


BUFFER = np.zeros(3)


def buffered(x):
    np.multiply(x, x, out=BUFFER)
    return BUFFER.sum()


def iterated(x):
    root = x[2]
    while abs(root * root - x[2]) > 1e-14:
        root = (root + x[2] / root) / 2
    return root


@pytest.mark.parametrize(
    ("function", "line", "reason"),
    [
        (unknown_call, 1, "j0 is not traced"),
        (swallowed, 2, "numpy.median is not traced"),
        (many_branches, 3, "too many branches"),
        (aliased, 3, "another name"),
        (iterated, 2, "depend on parameters"),
        (lambda x: Y[int(x[2])] * x[0], 0, "depends on a parameter"),
        (lambda x: x[x > 0.5].sum(), 0, "use np.where"),
        (lambda x: np.abs(np.exp(1j * x).sum()), 0, "not a plain real array"),
        (lambda x: stats.skewnorm.logpdf(x, 2).sum(), 0, "depends on a parameter"),
    ],
)
def test_what_cannot_be_traced_is_named_and_differenced(function, line, reason):
    position, line = np.array(POINTS[0]), function.__code__.co_firstlineno + line
    target = as_differentiable(function, (), None, position)
    assert target.method == "differences"
    assert f"test_traced.py, line {line}: " in target.notes[0]
    assert reason in target.notes[0]
    slopes = [(function(position + h) - function(position - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(target(position)[1], slopes, rtol=1e-5, atol=1e-7)
    with pytest.raises(ValueError, match=f"line {line}: "):
        as_differentiable(function, (), "traced", position)


def test_differences_are_not_chosen_for_many_parameters():
    with pytest.raises(ValueError, match=r'j0 is not traced.*gradient="differences"'):
        as_differentiable(unknown_call, (), None, np.ones(101))


def test_a_density_that_is_not_a_function_of_its_position_is_not_traced():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="its trace gives"):
        as_differentiable(lambda x: x[0] + rng.normal(), (), "traced", [[1.0]])


def test_a_branch_that_the_start_does_not_take_is_still_right():
    def density(x):
        if x[0] > 10:
            raise RuntimeError("too far")
        try:
            return math.log(x[0]) if x[0] < 5 else special.j0(x[0])
        except ValueError:
            return 3 * x[0]

    target = as_differentiable(density, (), None, [[1.0]])
    assert target.method == "traced"
    assert "j0 is not traced" in target.notes[0]
    assert np.append(*target([6.0])) == pytest.approx([special.j0(6), -special.j1(6)], rel=1e-6)
    assert np.append(*target([-2.0])) == pytest.approx([-6, 3])
    with pytest.raises(RuntimeError, match="too far"):
        target([11.0])


def test_a_trace_must_hold_away_from_the_start():
    def forgetful(x):
        a = b = np.arange(3.0)
        a += x
        return b.sum()

    for function in (buffered, forgetful):
        target = as_differentiable(function, (), None, np.zeros(3))
        assert target.method == "differences"
        assert target(np.ones(3))[0] == function(np.ones(3))


def test_an_error_of_math_that_the_density_catches_is_honoured():
    def density(x):
        try:
            return max(-1.0, math.log(x[0]))  # max would swallow a NaN
        except ValueError:
            return -np.inf

    target = as_differentiable(density, (), "traced", [1.0])
    assert [target([x])[0] for x in (1.0, 0.1, -1.0)] == [0, -1, -np.inf]


def test_an_overflow_in_math_does_not_end_a_run():
    target = as_differentiable(lambda x: math.exp(x[0]) - math.exp(2 * x[0]), (), None, [[0.0]])
    assert np.isnan(target([1000.0])[0])


def test_a_gradient_that_is_not_finite_at_the_start_is_refused():
    with pytest.raises(ValueError, match=r"not finite for parameters \[1\]"):
        as_differentiable(lambda x: np.sqrt(x).sum(), (), None, [[1.0, 0.0]])
