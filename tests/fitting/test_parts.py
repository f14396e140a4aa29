"""The audit and the rescue, on draws made to need them."""

import numpy as np
import pytest
from scipy import stats

import ensemblemcmc as em
from ensemblemcmc.ensemble.records import History
from ensemblemcmc.fitting import adaptation, run
from ensemblemcmc.fitting.audit import Audit
from ensemblemcmc.fitting.search.seeding import search
from ensemblemcmc.fitting.search.tasks import perform
from ensemblemcmc.targets.bounds import as_bounds
from tests.fitting.targets import assert_within_error, fit, normal


@pytest.mark.parametrize("hidden", [0, 0.05])
def test_the_audit_finds_mass_that_no_draw_is_in(hidden):
    """The draws come from a Gaussian, and the target may also have a narrow mode in its tail."""
    rng, main, narrow = np.random.default_rng(0), stats.norm(), stats.norm(3.3, 0.15)

    def heights(x):
        first = (1 - hidden) * main.pdf(x[..., 0]) + hidden * narrow.pdf(x[..., 0])
        return np.log(first + 1e-300) + main.logpdf(x[..., 1])

    positions = rng.normal(size=(200, 32, 2))
    move = em.MoveMixture([em.StudentTMove(np.zeros(2), np.eye(2), dof=30)], [1])
    audit = Audit(History(positions, heights(positions)), move, as_bounds(None, 2), ess=2000)
    found = [gap.mass for gap in perform(audit.gaps(rng), heights)]
    assert max(found, default=0) == pytest.approx(hidden, rel=0.5)


def test_a_walker_that_no_move_frees_in_warm_up_is_brought_back_and_mentioned(monkeypatch):
    def careless_search(*arguments):
        seeds = yield from search(*arguments)
        seeds.points[0] += 1e6
        return seeds

    def with_a_far_trap(x):
        return max(normal(x), normal(x - 1e6) - 45)

    # After a short first window, the learned proposal would cover the walker and fetch it.
    monkeypatch.setattr(adaptation, "_FIRST_SWEEPS", 200)
    monkeypatch.setattr(run, "search", careless_search)
    result = fit(with_a_far_trap, np.zeros(3))
    assert_within_error(result, 0, 1)
    assert "brought back" in result.notes[-1]
