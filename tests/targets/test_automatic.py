import copy
import math
import multiprocessing
import pickle
import subprocess
import sys
import types

import numpy as np
import pytest

import ensemblemcmc as em
from ensemblemcmc.targets.base import ENDLESS, Batch
from ensemblemcmc.targets.factory import as_target

RNG = np.random.default_rng(4)
T = np.linspace(0, 10, 50)
Y = 4.3 - 0.96 * T + 0.4 * RNG.normal(size=50)
START = [-0.96, 4.3] + 0.01 * RNG.normal(size=(32, 2))
SIGMA = 0.4


def log_prior(theta):
    m, b = theta
    return 0.0 if -5 < m < 0.5 and 0 < b < 10 else -np.inf


def line(theta, t, y):
    lp = log_prior(theta)
    if not np.isfinite(lp):
        return -np.inf
    return lp - 0.5 * np.sum((y - theta[0] * t - theta[1]) ** 2) / SIGMA**2


def noisy(theta):
    return -np.sum(theta**2) + 0 * RNG.normal()


def new_state(compile="auto", **options):
    return em.initialize(1, line, START, (T, Y.copy()), compile=compile, **options)


def new_batch():
    return Batch(START[:16].copy(), np.zeros(16), np.arange(16))


def compiled_target(function=line, args=(T, Y)):
    target = as_target(function, args)
    assert target.prepare(ENDLESS, new_batch())
    return target


def assert_densities_are_pythons(state, y=Y):
    now = state.current_state()
    expected = [line(position, T, y) for position in now.positions]
    np.testing.assert_allclose(now.logdensities, expected, rtol=1e-12)


def test_a_long_run_is_compiled_and_finds_the_exact_posterior():
    state = new_state()
    assert "too short" in state.compilation
    draws = state.sample(20_000).positions[200:].reshape(-1, 2)
    assert state.compilation == "compiled"
    design = np.column_stack([T, np.ones(50)])
    widths = SIGMA * np.sqrt(np.diag(np.linalg.inv(design.T @ design)))
    error = np.sqrt(50 / len(draws))  # the autocorrelation time is about 30 sweeps
    assert np.all(abs(draws.mean(0) - np.linalg.lstsq(design, Y)[0]) < 5 * error * widths)
    np.testing.assert_allclose(draws.std(0), widths, rtol=5 * error)


def test_the_chain_is_pythons():
    compiled, python = (new_state(choice).sample(200) for choice in (True, False))
    np.testing.assert_array_equal(compiled.positions, python.positions)
    np.testing.assert_allclose(compiled.logdensities, python.logdensities, rtol=1e-12)


def test_short_runs_add_up():
    target, batch, done = as_target(line, (T, Y)), new_batch(), 0
    while not target.prepare(5000, batch):
        done += 5000
        waiting = target.compilation
    break_even = int(waiting.split("run of ")[1].split()[0].replace(",", ""))
    assert done < break_even <= done + 5000
    assert target.is_compiled
    assert not target.prepare(5000, batch)


def test_a_short_run_does_not_import_the_translator():
    script = """
import sys, numpy as np, ensemblemcmc as em
em.initialize(1, lambda x: -x @ x, np.random.rand(8, 2)).step(100)
print([name for name in sys.modules if "autocompile." in name])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_large_arrays_stay_with_numpy():
    target = as_target(lambda x, t: np.sum(np.exp(x[0] * t)), (np.ones(10**5),))
    assert not target.prepare(ENDLESS, new_batch())
    assert "NumPy" in target.compilation


def test_a_refusal_is_reported_or_raised():
    where = f"line {noisy.__code__.co_firstlineno + 1}"
    assert where in em.initialize(1, noisy, START).step(700).compilation
    with pytest.raises(ValueError, match=where):
        em.initialize(1, noisy, START, compile=True)


@pytest.mark.parametrize(("positions", "values"), [(np.float32, float), (float, np.float32)])
def test_other_precisions_stay_in_python(positions, values):
    target = as_target(line, (T, Y))
    batch = Batch(START.astype(positions), np.zeros(32, values), np.arange(32))
    assert not target.prepare(ENDLESS, batch)
    assert "float32" in target.compilation


def test_edits_between_runs_are_seen(monkeypatch):
    y = Y.copy()
    state = em.initialize(1, line, START, (T, y), compile=True).step(10)
    for sigma in (0.5, 1):  # a new value, then a new type
        monkeypatch.setitem(globals(), "SIGMA", sigma)
        y += 0.01
        assert state.step(100).compilation == "compiled"
        assert_densities_are_pythons(state, y)


def test_an_edit_reaches_calls_and_every_evaluator(monkeypatch):
    target, batch = compiled_target(), new_batch()
    evaluator = target.evaluator(batch)
    for _ in range(100):
        evaluator.callback(0, 16)
    monkeypatch.setitem(globals(), "log_prior", lambda theta: 5.0)
    expected = [line(position, T, Y) for position in batch.positions]
    assert target(START[0]) == expected[0]
    assert target.prepare(0, batch)
    assert "changed" in target.compilation
    evaluator.callback(0, 16)
    assert batch.values.tolist() == expected


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: math.sqrt(4.4 - x[1]), ValueError, "math domain error|nonnegative"),
        (lambda x: T[int(x[1] * 10)], IndexError, "out of bounds"),
        (lambda x: np.sqrt(4.4 - x[1]), ValueError, "NaN for walker"),
        (lambda x: np.inf if x[1] > 4.4 else 0.0, ValueError, r"\+inf for walker"),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_failures_are_pythons(function, error, message):
    outcomes = []
    for choice in (True, False):
        state = em.initialize(1, function, START, compile=choice)
        with pytest.raises(error, match=message) as caught:
            state.sample(1000)
        outcomes.append((getattr(caught.value, "__notes__", None), len(state.recover().positions)))
    assert outcomes[0] == outcomes[1]


def test_a_mismatch_at_the_start_keeps_python():
    def cancels(x, terms):
        return np.sum(terms) - x @ x  # the order of the sum decides its value

    terms = np.array([1e17, *[1.0] * 7, -1e17, *[1.0] * 7])
    target = as_target(cancels, (terms,))
    assert not target.prepare(ENDLESS, new_batch())
    assert "and Python gives" in target.compilation
    assert target(START[0]) == cancels(START[0], terms)


def test_a_mismatch_during_a_run_warns_and_returns_to_python(monkeypatch):
    target, batch = compiled_target(), new_batch()
    evaluator = target.evaluator(batch)
    evaluator.callback(0, 16)
    monkeypatch.setitem(globals(), "SIGMA", 0.3)
    with pytest.warns(RuntimeWarning, match="runs in Python from now on"):
        evaluator.callback(0, 16)
    assert batch.values[-1] == line(batch.positions[-1], T, Y)
    assert target.prepare(ENDLESS, batch)
    assert not target.is_compiled


def test_threads_give_the_same_bits():
    def dear(theta, t, y):
        return sum(line(theta, t, y + 1e-3 * np.sin(k * t)) for k in range(50)) / 50

    serial, threaded = (
        em.initialize(1, dear, START, (T, Y), executor=executor, compile=True).sample(60)
        for executor in (em.SerialExecutor(), em.ThreadedExecutor(2))
    )
    np.testing.assert_array_equal(serial.logdensities, threaded.logdensities)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_pool_gives_the_same_bits():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pooled = new_state(True, executor=em.PoolExecutor(pool)).sample(5)
    np.testing.assert_array_equal(pooled.logdensities, new_state(True).sample(5).logdensities)


def test_running_does_not_change_the_pickle():
    target = compiled_target()
    before = pickle.dumps(target)
    target.prepare(1000, new_batch())
    target(START[0])
    assert pickle.dumps(target) == before


def by_value(target):
    cloudpickle = pytest.importorskip("cloudpickle")
    target.function = types.FunctionType(line.__code__, globals() | {"__name__": "__main__"})
    return pickle.loads(cloudpickle.dumps(target))


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t)), by_value]
)
def test_a_copy_keeps_the_choice(duplicate):
    for target in (compiled_target(), as_target(line, (T, Y))):
        values = [target(position) for position in START]
        twin = duplicate(target)
        assert twin.compilation == target.compilation
        assert [twin(position) for position in START] == values
    assert values != [compiled_target()(position) for position in START]  # by rounding
