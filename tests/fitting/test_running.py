"""Counting, executors, limits, interrupts and checkpoints."""

import itertools
import math
import multiprocessing
import os
import signal
import time
import warnings

import numpy as np
import pytest

import ensemblemcmc as em
from ensemblemcmc.results.progress import Progress
from ensemblemcmc.storage import FormatError
from tests.fitting.targets import Failing, assert_same, assert_within_error, banana, fit, normal
from tests.support.ensembles import batched

START = [3.0, -3.0]


@pytest.fixture(scope="module")
def reference():
    return fit(banana, START)


def test_every_call_is_counted_and_densities_belong_to_the_draws(reference):
    target = Failing(banana)
    assert_same(fit(target, START), reference)
    assert target.calls == reference.evaluations
    assert reference.logdensities[-1].tolist() == list(map(banana, reference.positions[-1]))
    assert not np.array_equal(fit(banana, START, rng=1).positions[0], reference.positions[0])


def test_threads_and_batches_give_the_same_result(reference):
    assert_same(fit(banana, START, executor=em.ThreadedExecutor(2)), reference)
    assert_same(fit(batched(banana), START), reference)


@pytest.mark.parametrize("share", [0.0001, 0.02, 0.15, 0.3, 0.7, 0.999])
def test_ctrl_c_returns_and_the_checkpoint_resumes_bit_for_bit(reference, tmp_path, share):
    path, at = tmp_path / "fit.h5", math.ceil(share * reference.evaluations)
    with pytest.warns(em.ConvergenceWarning, match="interrupted"):
        partial = fit(Failing(banana, at, KeyboardInterrupt()), START, checkpoint=path)
    assert not partial.converged
    assert partial.metadata.keys() == reference.metadata.keys()
    assert len(partial.positions) > 0 or share < 0.15
    target = Failing(banana)
    assert_same(fit(target, [0.5, 0.5], rng=None, checkpoint=path), reference)
    assert target.calls < reference.evaluations - at + 1000


def test_max_evaluations_changes_no_decision_of_the_run(tmp_path):
    options = {"ess": 10_000, "checkpoint": tmp_path / "fit.h5"}
    whole = fit(banana, START, ess=10_000)
    for limit in np.linspace(0.1, 1, 10) * whole.metadata["warmup_evaluations"]:
        with pytest.warns(em.ConvergenceWarning, match="max_evaluations"):
            fit(banana, START, max_evaluations=int(limit), **options)
    assert_same(fit(banana, START, **options), whole)


def test_a_killed_run_resumes_bit_for_bit(reference, tmp_path, monkeypatch):
    monkeypatch.setattr("ensemblemcmc.storage.checkpoints._LEAST_INTERVAL", 0)
    monkeypatch.setattr("ensemblemcmc.storage.checkpoints._WORK_FOR_EACH_SAVE", 1)
    path, calls = tmp_path / "fit.h5", itertools.count()

    def dying(x):
        if next(calls) == reference.evaluations // 2:
            os.kill(os.getpid(), signal.SIGKILL)
        return banana(x)

    child = multiprocessing.get_context("fork").Process(
        target=fit, args=(dying, START), kwargs={"checkpoint": path}
    )
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    target = Failing(banana)
    assert_same(fit(target, START, checkpoint=path), reference)
    assert target.calls < 0.9 * reference.evaluations


def test_an_error_arrives_as_itself_and_loses_nothing(reference, tmp_path):
    path = tmp_path / "fit.h5"
    with pytest.raises(OSError, match="at position") as failure:
        fit(Failing(banana, reference.evaluations * 3 // 4, OSError()), START, checkpoint=path)
    partial = failure.value.partial_result
    assert "stopped by OSError" in partial.reasons[0]
    assert partial.logdensities[-1].tolist() == list(map(banana, partial.positions[-1]))
    assert_same(fit(banana, START, checkpoint=path), reference)


def test_a_thinned_run_resumes_between_two_draws(tmp_path):
    options = {"ess": 300, "walkers": 4000, "checkpoint": tmp_path / "fit.h5"}
    target = em.BatchedLogDensity(normal, lambda values, x: np.copyto(values, -(x**2).sum(1) / 2))
    whole = fit(target, [0.0], **options | {"checkpoint": None})
    with pytest.warns(em.ConvergenceWarning, match="max_evaluations"):
        fit(target, [0.0], max_evaluations=whole.evaluations - 20_000, **options)
    assert_same(fit(target, [0.0], **options), whole)


def test_a_finished_checkpoint_is_read_back_or_extended(tmp_path):
    path, target = tmp_path / "fit.h5", Failing(banana)
    first = fit(banana, START, checkpoint=path)
    assert_same(fit(target, START, checkpoint=path), first)
    assert target.calls <= 5
    longer = fit(banana, START, checkpoint=path, ess=5000)
    assert longer.converged
    assert longer.verdict.ess_tail.min() >= 5000


def test_another_problem_or_file_is_refused_and_left_alone(tmp_path):
    path = tmp_path / "fit.h5"
    result = fit(normal, START, checkpoint=path)
    content = path.read_bytes()
    with pytest.raises(ValueError, match="another log density"):
        fit(banana, START, checkpoint=path)
    with pytest.raises(ValueError, match="2 parameters with bounds"):
        fit(normal, [1, 2, 3], checkpoint=path)
    assert path.read_bytes() == content
    result.save(tmp_path / "result.h5")
    with pytest.raises(FormatError, match="holds 'result'"):
        fit(normal, START, checkpoint=tmp_path / "result.h5")


@pytest.mark.usefixtures("reference")
def test_max_time_stops_a_slow_target_with_its_draws():
    def slow(x):
        time.sleep(1e-4)
        return normal(x)

    with pytest.warns(em.ConvergenceWarning, match="max_time=2 seconds"):
        result = fit(slow, START, ess=1e6, max_time=2)
    assert result.evaluations < 20_000
    assert "NOT CONVERGED" in repr(result)


def test_a_long_run_of_a_plain_function_is_compiled_and_resumes_so(tmp_path):
    options = {"ess": 300_000, "compile": "auto"}
    whole = fit(normal, START, **options)
    assert whole.metadata["compiled"]
    with pytest.warns(em.ConvergenceWarning):
        fit(normal, START, max_evaluations=100_000, checkpoint=tmp_path / "fit.h5", **options)
    assert_same(fit(normal, START, checkpoint=tmp_path / "fit.h5", **options), whole)
    assert not fit(normal, START, compile="auto").metadata["compiled"]


def test_progress_shows_whole_counts_and_the_time_left(capsys):
    result = fit(normal, START, progress=True)
    shown = capsys.readouterr().err
    assert "searching: 0 evaluations" in shown
    assert f"converged: {result.evaluations:,} evaluations" in shown
    progress = Progress(True, None)

    def overrun():
        progress.announce("sampling", 1000)
        time.sleep(0.11)
        progress.count(1200)
        return result

    progress.follow(overrun, "fit")
    assert "1,200 of about 1,200 evaluations [00:00, 00:00 left]" in capsys.readouterr().err


def test_domain_errors_far_from_the_posterior_are_survived_and_mentioned():
    target = Failing(lambda x: 400 * math.log(x[0]) - x[0])
    result = fit(target, 300.0)
    assert_within_error(result, 401, 401**0.5)
    assert "raised ValueError (math domain error) at [" in result.notes[-1]
    assert result.evaluations == target.calls


@pytest.mark.parametrize(
    ("density", "start"),
    [
        (lambda x: -math.log1p(x[0] ** 2) if x[0] < 25 else math.nan, [1.0]),
        (lambda x: normal(np.minimum(x, 16 - x)) if x[0] < 11 else math.nan, [1.0]),
    ],
)
def test_failures_that_cut_off_probability_are_not_forgiven(density, start):
    with pytest.warns(em.ConvergenceWarning, match="NaN at .* cut off"):
        result = fit(target := Failing(density), start)
    assert result.evaluations == target.calls


@pytest.mark.parametrize("edge", [1.5, 3.0])
def test_a_checkpoint_of_another_hard_prior_is_refused(tmp_path, edge):
    def truncated(x, edge):
        return normal(x) if x[0] < edge else -math.inf

    options = {"initial": [0.0, 0.0], "checkpoint": tmp_path / "fit.h5"}
    first = fit(truncated, args=(2.0,), **options)
    with pytest.raises(ValueError, match="another log density"):
        fit(truncated, args=(edge,), **options)
    assert_same(fit(truncated, args=(2.0,), **options), first)


def fragile(x):
    """Breaks down beyond 4.5 deviations, where only the widest proposals go."""
    return math.nan if x[0] > 4.5 else normal(x) + 0 * math.log(x[0] + 4.5)


def slow_and_fragile(x):
    time.sleep(1e-5)  # so that threads are worth using
    return fragile(x)


def test_remote_failures_while_sampling_are_survived_alike_on_every_executor():
    target = Failing(fragile)
    result = fit(target, [1.0, 1.0])
    assert_within_error(result, 0, 1)
    assert "far from the posterior" in result.notes[-1]
    assert result.evaluations == target.calls
    assert_same(fit(batched(fragile), [1.0, 1.0]), result)
    assert_same(fit(slow_and_fragile, [1.0, 1.0], executor=em.ThreadedExecutor(2)), result)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pooled = fit(fragile, [1.0, 1.0], executor=em.PoolExecutor(pool))
    assert_same(pooled, result.replace(evaluations=result.evaluations + 2))


def test_the_calls_that_check_a_pool_are_few_and_counted():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        result = fit(here := Failing(normal), START, executor=em.PoolExecutor(pool), ess=1)
    assert here.calls == result.evaluations - fit(normal, START, ess=1).evaluations == 2


def test_a_run_resumed_in_slices_shorter_than_its_trials_still_ends(reference, tmp_path):
    for _ in range(1 + reference.evaluations // 700):
        target = Failing(banana, 1000, KeyboardInterrupt())
        with warnings.catch_warnings(action="ignore", category=em.ConvergenceWarning):
            if (result := fit(target, START, checkpoint=tmp_path / "fit.h5")).converged:
                break
    assert_same(result, reference)


def test_the_shape_of_the_start_sets_the_walkers():
    cloud = np.random.default_rng(0).normal(size=(40, 2))
    assert fit(normal, cloud, names=["a", "b"]).positions.shape[1:] == (40, 2)
    assert fit(normal, cloud[:3].astype(np.float32)).positions.shape[1:] == (32, 2)
    assert fit(normal, np.ones((20, 2), int)).converged


@pytest.mark.parametrize(
    ("density", "options", "message"),
    [
        (normal, {"initial": [0, np.nan]}, "must be finite"),
        (normal, {"initial": np.zeros((2, 2, 2))}, "shape"),
        (normal, {"bounds": {"b": (0, 1)}, "names": ["a", "b"]}, "b = -3.0"),
        (normal, {"names": ["a"]}, "one entry for each"),
        (normal, {"ess": 0}, "ess must be"),
        (normal, {"max_time": -1}, "max_time"),
        (normal, {"walkers": 3}, "walkers must be at least 16"),
        (normal, {"executor": "threads"}, "executor must be"),
        (normal, {"args": np.zeros(3)}, "args must be a tuple"),
        (lambda x: math.nan, {}, "NaN for walker 0 at the start"),
        (lambda x: math.log(x[1]), {}, "math domain"),
        (lambda x: -math.inf, {}, "-inf at the start"),
        (lambda x: x, {}, "one real number"),
        (lambda x: normal(x) if x[0] > -1 else math.nan, {}, "NaN for walker"),
        (lambda x: normal(x) + 0 * math.log(x[0] + 1), {}, "math domain(?s:.*)at position"),
    ],
)
def test_bad_input_is_explained(density, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(density, **{"initial": START} | options)
