"""Whole models, with data as scientists keep it."""

import dataclasses
import math

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

from ensemblemcmc.targets.gradients.factory import as_differentiable
from ensemblemcmc.targets.gradients.tracing.stages import Tape

pytestmark = pytest.mark.filterwarnings("ignore:divide by zero")  # in elements that are masked
RNG = np.random.default_rng(0)
T, Y = np.linspace(0, 5, 40), RNG.normal(size=40)
TABLE = pd.DataFrame({"t": T, "y": Y, "group": RNG.integers(3, size=40)}, index=np.arange(40)[::-1])
GAPPY, SORTED = TABLE.y.where(Y < 1), TABLE.y.sort_values()
MASKED, ERRORS = np.ma.masked_greater(Y, 1), np.ma.masked_less(T, 0.5)
POINTS = [[0.3, 0.8, 0.6], [1.4, 0.5, 1.7]]


def data_frame(x):
    mean = TABLE[["t", "y"]] @ x[:2]
    mean += x[TABLE.group]
    return stats.norm.logpdf(TABLE.y, mean, x[2]).sum() + (mean - TABLE.t).values[0]


def missing_rows(x):
    residuals = GAPPY - x[0] * TABLE.t
    return -np.sum(residuals**2) * x[1] + np.exp(residuals * x[2]).mean()


def masked(x):
    residuals = (MASKED - x[0] - x[1] * T) / ERRORS
    return -np.sum(residuals**2 + np.log(x[2] * ERRORS)) + (MASKED * x[2]).mean()


@dataclasses.dataclass(frozen=True)
class Decay:
    log_rate: float

    def __call__(self, t):
        return np.exp(-math.exp(self.log_rate) * t)


class Component:
    def __init__(self, height):
        self.height = math.sqrt(height)


class Flare(Component):
    def __init__(self, height, decay):
        super().__init__(height)
        self.decay = decay

    @staticmethod
    def floor(x):
        return math.sin(x)


def objects(x):
    flare = Flare(x[0], Decay(x[1]))
    assert isinstance(flare, Component)
    return -np.sum((Y - flare.height * flare.decay(T) - Flare.floor(x[2])) ** 2)


def kalman_filter(x):
    step, mean, covariance, total = np.array([[1, 1], [0, x[0] / 2]]), np.zeros(2), np.eye(2), 0
    for y in Y:
        mean, covariance = step @ mean, step @ covariance @ step.T + np.diag(x[1:] ** 2)
        variance, error = covariance[0, 0] + 1, y - mean[0]
        gain = covariance[0] / variance
        mean, covariance = mean + gain * error, covariance - np.outer(gain, gain) * variance
        total -= 0.5 * (np.log(variance) + error**2 / variance)
    return total


def hidden_markov(x):
    moves, forward = special.log_softmax(np.diag(x[:2]), axis=1), np.log([0.5, 0.5])
    for y in Y:
        forward = special.logsumexp(forward[:, None] + moves, axis=0) - (y - x[1:]) ** 2
    return np.logaddexp(*forward) + np.sum(np.cos(T * forward[0] / 99))


@pytest.mark.parametrize("function", [data_frame, missing_rows, masked, objects])
def test_models_are_traced(function, check_trace):
    assert not check_trace(function, POINTS).notes


@pytest.mark.parametrize("function", [kalman_filter, hidden_markov])
def test_recurrences_on_small_arrays_are_not_compiled_step_by_step(function, check_trace):
    (stages,) = check_trace(function, POINTS)._program.code.segments
    assert sum(len(stage.steps) for stage in stages if not isinstance(stage, Tape)) < 100


def predator_prey(x):
    def slope(s):
        return np.array([x[0] * s[0] - s[0] * s[1], s[0] * s[1] - x[1] * s[1]])

    state, total, h = np.exp(x[1:] / 4), 0.0, 0.02
    for y in Y:
        for _ in range(2):
            k1 = slope(state)
            k2 = slope(state + h / 2 * k1)
            k3 = slope(state + h / 2 * k2)
            state = state + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(state + h * k3))
        total -= (y - np.log(state[0])) ** 2
    return total


def test_the_rounds_of_a_recurrence_share_their_code(check_trace):
    ((tape,),) = check_trace(predator_prey, POINTS)._program.code.segments
    operations = 2 * len(Y) * 150
    assert tape.length < operations / 4
    assert sum(map(len, tape.phrases)) < operations / 4


def realigned(x):
    return -np.sum((SORTED - x[0] - np.maximum(x[1] - 1, 0) * TABLE.t) ** 2)


def ode(x):
    path = integrate.odeint(lambda u, _: x[1] - x[0] * u, x[2], T, rtol=1e-12, atol=1e-12)
    return -np.sum((path[:, 0] - Y) ** 2)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (realigned, "indices differ"),  # which makes no difference at the start
        (lambda x: (TABLE.y * x[0]).std(), ".std of a Series"),
        (lambda x: np.max(MASKED * x[0]), "masked array"),
        (ode, "depends on a parameter"),
    ],
)
def test_what_a_trace_would_get_wrong_is_differenced(function, reason):
    target, x = as_differentiable(function, (), None, POINTS[0]), np.array([0.4, 1.5, 0.7])
    assert reason in target.notes[0]
    slopes = [(function(x + h) - function(x - h)) / 2e-5 for h in 1e-5 * np.eye(3)]
    np.testing.assert_allclose(np.append(*target(x)), [function(x), *slopes], rtol=1e-4)


def test_what_numpy_ma_masks_on_the_way_is_left_out():
    def density(x):
        return np.sum(x[1] / (MASKED - x[0]))

    target, x = as_differentiable(density, (), "traced", [5.0, 1.0]), np.array([MASKED.min(), 1.0])
    assert target(x)[0] == density(x)


def run(target, count):
    return list(target.at_each(np.random.default_rng(1).normal(size=(count, 1))))


def test_data_edited_during_a_run_stop_it():
    data, calls = Y.copy(), []

    def density(x):
        calls.append(x)
        return -np.sum((data - x[0]) ** 2)

    target = as_differentiable(density, (), "traced", [0.0])
    calls.clear()
    run(target, 3000)
    assert len(calls) == 2
    data[0] += 1
    with pytest.raises(RuntimeError, match="data have been edited"):
        run(target, 1000)


def test_rounding_that_a_density_amplifies_does_not_stop_a_run():
    def density(x):
        return np.sin(1e17 * np.maximum(x[0] + 5, 0) / 3)

    target = as_differentiable(density, (), "traced", [-6.0])
    assert any(abs(target([x])[0] - density([x])) > 0.1 for x in Y)
    run(target, 1000)
