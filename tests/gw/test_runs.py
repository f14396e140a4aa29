import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ensemblemcmc as em
from ensemblemcmc import gw
from ensemblemcmc.gw.guard import Parity
from ensemblemcmc.gw.sampling.ensemble import EnsembleSampler
from tests.gw import cases
from tests.gw.cases import BLACK_HOLES, WIDE
from tests.support.truth import assert_moments

pytestmark = pytest.mark.filterwarnings("ignore::ensemblemcmc.ConvergenceWarning")
BRIEF = {"n_chains": 16, "warmup_steps": 50, "n_leapfrog": 2, "ess_target": 1500}


@pytest.fixture
def setup():
    return cases.setup(**BLACK_HOLES)


def reasons(run):
    assert not run.converged
    return " ".join(run.result.reasons)


def test_a_run_goes_on_until_it_meets_its_targets(setup):
    run = gw.run(setup, gw.Settings(block_draws=50, ess_target=9000, rhat_target=1.002))
    report = run.report()
    assert run.converged
    assert report["blocks"] > 1
    assert report["min_ess"] >= 9000
    assert report["max_rhat"] < 1.002
    some = slice(None, None, 997)
    np.testing.assert_allclose(
        run.result.logdensities.ravel()[some],
        setup.log_likelihood(run.result.samples[some]),
        0,
        1e-6,
    )


@pytest.mark.parametrize(
    ("target", "message"),
    [({"ess_target": 1e6}, "below 1,000,000"), ({"rhat_target": 1 + 1e-9}, "rhat_target")],
)
def test_a_run_that_misses_a_target_says_so(setup, target, message):
    run = gw.run(setup, gw.Settings(max_production_blocks=1, **BRIEF | target))
    assert "limit of 1 production block" in reasons(run)
    assert message in reasons(run)


@pytest.mark.parametrize("kernel", ["ensemble", "hmc"])
def test_the_budget_ends_a_run_in_any_stage(setup, kernel, tmp_path):
    for endless in {"warmup_steps": 10**5}, {"ess_target": 1e9, "block_draws": 20}:
        limited = gw.Settings(kernel=kernel, max_minutes=0.004, **endless)
        assert "max_minutes" in reasons(gw.run(setup, limited, outdir=tmp_path, plot=False))
        assert not json.loads((tmp_path / "timings.json").read_text())["converged"]
        assert not np.load(tmp_path / "samples.npz")["converged"]


def test_a_local_kernel_that_never_accepts_does_not_count(setup):
    run = gw.run(setup, gw.Settings(kernel="mala", step_size=100.0, **BRIEF))
    assert run.result.verdict.converged
    assert "The local kernel accepted 0.00%" in reasons(run)


def test_a_signal_too_weak_for_its_prior_is_refused():
    with pytest.raises(ValueError, match="too weak for this prior"):
        gw.run(gw.Problem(mass1=8, mass2=7, f_min=20, target_snr=4, **WIDE))


def test_no_signal_to_speak_of_leaves_the_prior():
    problem = gw.Problem(**BLACK_HOLES | {"target_snr": 1e-3})
    lower, upper = problem.prior
    assert_moments((gw.run(problem).result.positions - lower) / (upper - lower), 0.5, 12**-0.5)


@pytest.mark.parametrize("kernel", ["ensemble", "hmc"])
def test_a_resumed_run_is_the_unbroken_one(setup, kernel, tmp_path, capsys):
    whole = gw.Settings(kernel=kernel, block_draws=100, **BRIEF)
    first = gw.run(setup, replace(whole, max_production_blocks=1), outdir=tmp_path, plot=False)
    assert "to resume" in reasons(first)
    other = replace(whole, seed=1, block_draws=1000)
    gw.run(setup, other, outdir=tmp_path, plot=False, progress=True)
    assert "resumed" not in capsys.readouterr().err
    resumed = gw.run(setup, whole, outdir=tmp_path, plot=False, progress=True)
    assert "resumed after block 1" in capsys.readouterr().err
    unbroken = gw.run(setup, whole)
    assert resumed.converged
    np.testing.assert_array_equal(resumed.result.positions, unbroken.result.positions)
    assert resumed.result.evaluations == unbroken.result.evaluations
    assert sorted(path.name for path in tmp_path.iterdir()) == ["samples.npz", "timings.json"]


def test_an_interrupt_keeps_the_finished_blocks(setup, tmp_path, monkeypatch):
    block, asked = EnsembleSampler.block, []

    def interrupted_once(self, tuning, positions, number):
        asked.append(number)
        if asked == [0, 1, 2]:
            raise KeyboardInterrupt
        return block(self, tuning, positions, number)

    monkeypatch.setattr(EnsembleSampler, "block", interrupted_once)
    short = gw.Settings(block_draws=10)
    with pytest.warns(em.ConvergenceWarning, match="interrupted"):
        part = gw.run(setup, short, outdir=tmp_path, plot=False)
    assert not (tmp_path / "samples.npz").exists()
    whole = gw.run(setup, short, outdir=tmp_path, plot=False)
    assert whole.converged
    np.testing.assert_array_equal(part.result.positions, whole.result.positions[:20])
    assert asked[:5] == [0, 1, 2, 2, 3]
    asked.clear()
    with pytest.raises(KeyboardInterrupt):
        gw.sweep([setup.problem], settings=short)


@pytest.mark.parametrize("kernel", ["ensemble", "hmc"])
def test_threads_change_no_draw(setup, kernel):
    serial, threaded = (
        gw.run(setup, gw.Settings(kernel=kernel, **BRIEF), executor=executor).result.positions
        for executor in (em.SerialExecutor(), em.ThreadedExecutor(2))
    )
    np.testing.assert_array_equal(serial, threaded)


def test_bins_that_fail_at_the_final_draws_are_refined_or_reported(monkeypatch):
    problem = gw.Problem(**BLACK_HOLES, noise_seed=3)
    with monkeypatch.context() as patch:
        patch.setattr("ensemblemcmc.gw.setup.check_pilot", lambda *_: Parity(0.0, 1.0))
        coarse, fixed = (
            gw.prepare(problem, gw.Binning(epsilon=32, max_rb_refinements=n)) for n in (4, 0)
        )
    run = gw.run(coarse, gw.Settings(**BRIEF))
    assert run.converged
    assert run.setup.bins > coarse.bins
    assert "Raise max_rb_refinements" in reasons(gw.run(fixed, gw.Settings(**BRIEF)))


def test_the_checkpoint_outlives_a_failure_to_write_the_draws(setup, tmp_path):
    gw.run(setup, gw.Settings(max_production_blocks=1, block_draws=10), outdir=tmp_path, plot=False)
    (tmp_path / "samples.npz").unlink()
    (tmp_path / "samples.npz").mkdir()
    with pytest.raises(IsADirectoryError):
        gw.run(setup, gw.Settings(block_draws=10), outdir=tmp_path, plot=False)
    assert list(tmp_path.glob("checkpoint-*"))


def test_saved_samples_are_thinned_over_the_whole_run(tmp_path):
    run = replace(cases.black_hole_run(), settings=gw.Settings(max_saved_samples=6400))
    run.save(tmp_path, plot=False)
    saved = np.load(tmp_path / "samples.npz")
    step = len(run.result.positions) // 100
    np.testing.assert_array_equal(saved["samples"], run.result.positions[::step].reshape(-1, 4))
    np.testing.assert_array_equal(saved["log_prob"], run.result.logdensities[::step].ravel())


@settings(max_examples=4)
@given(st.floats(15, 150), st.floats(0.4, 1), *[st.floats(-0.9, 0.9)] * 2, st.floats(12, 300))
def test_any_black_holes_converge_inside_the_prior(mass, ratio, spin1z, spin2z, snr):
    bodies = {"mass1": mass, "mass2": mass * ratio, "spin1z": spin1z, "spin2z": spin2z}
    problem = gw.Problem(**bodies, target_snr=snr, **WIDE)
    run = gw.run(problem)
    assert run.converged, run.result.reasons
    lower, upper = problem.prior
    assert ((lower <= run.result.samples) & (run.result.samples <= upper)).all()
    # Without noise the truth is the peak, and four parameters lie about 2 below it.
    assert -4 < run.result.logdensities.mean() < -0.5


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"kernel": "nuts"}, "kernel must be one of ensemble, hmc"),
        ({"n_chains": 4}, "n_chains for the ensemble must be at least 8"),
        ({"n_chains": 10**6}, "at most 4,096 chains"),
        ({"block_draws": 10**7}, "Lower n_chains or block_draws"),
        ({"warmup_steps": 10**9}, "warmup_steps"),
        ({"rhat_target": 1}, "rhat_target must be above 1"),
        ({"max_minutes": 0}, "max_minutes must be above 0"),
        ({"target_acceptance": 75}, "target_acceptance must be above 0 and below 1"),
    ],
)
def test_impossible_settings_are_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        gw.Settings(**fields)
