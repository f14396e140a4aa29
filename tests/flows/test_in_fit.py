import numba
import numpy as np
import pytest
from scipy import stats

import ensemblemcmc as em
from ensemblemcmc.fitting import flow
from tests.fitting.targets import Failing
from tests.support.ensembles import normal
from tests.support.truth import assert_moments

BOUNDS = [(-2, 2), (None, None)] * 3


@numba.njit(cache=True)
def bananas(x):
    total = 0.0
    for i in range(0, len(x), 2):
        total -= x[i] ** 2 / 2 + 8 * (x[i + 1] - x[i] ** 2) ** 2
    return total


@pytest.fixture(scope="module", autouse=True)
def single_component():
    """So that a small problem is enough to defeat the t mixture."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ensemblemcmc.fitting.learning.students._MOST_COMPONENTS", 1)
        yield


def fit(target=bananas, **options):
    return em.fit(target, np.ones(6), bounds=BOUNDS, rng=0, progress=False, **options)


def stopped(evaluations, **options):
    with pytest.warns(em.ConvergenceWarning):
        return fit(max_evaluations=evaluations, **options)


@pytest.fixture(scope="module")
def result():
    return fit()


def test_a_flow_samples_what_mixtures_cannot_follow(result):
    assert result.converged
    assert result.metadata["moves"]["flow"] > 0.5
    along, across = result.positions[..., ::2], result.positions[..., 1::2]
    assert_moments(along, 0, stats.truncnorm(-2, 2).std())
    assert_moments(across - along**2, 0, 1 / 4)


def test_the_flow_saves_evaluations(result, monkeypatch):
    monkeypatch.setattr(flow, "POOR_PROGRESS", 0)
    assert not stopped(result.evaluations).converged


def test_no_flow_is_trained_where_simpler_moves_do_well(monkeypatch):
    monkeypatch.setattr(flow, "_best_flow", lambda *_: pytest.fail("a flow was trained"))
    assert em.fit(normal, np.ones(10), rng=0, ess=20_000, progress=False).converged


def test_a_flow_that_does_no_better_is_dropped(result, monkeypatch):
    monkeypatch.setattr(flow, "_MOST_STEPS", 0)  # which leaves a Gaussian
    assert "flow" not in stopped(result.metadata["warmup_evaluations"]).metadata["moves"]


def test_a_checkpoint_keeps_the_flow(result, tmp_path):
    def interrupted(calls):
        with pytest.warns(em.ConvergenceWarning):
            return fit(Failing(bananas, calls, KeyboardInterrupt()), checkpoint=path, compile=False)

    path, warmup = tmp_path / "run.h5", result.metadata["warmup_evaluations"]
    early = interrupted(warmup // 2)  # with flows yet to be trained
    assert "flow" in interrupted(result.evaluations - early.evaluations - 3000).metadata["moves"]
    np.testing.assert_array_equal(fit(checkpoint=path).positions, result.positions)
