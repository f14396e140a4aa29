import numpy as np
import pytest
from scipy import stats

from ensemblemcmc import gw
from ensemblemcmc.gw.binning import bin_edges, binned_nodes
from ensemblemcmc.gw.guard import check_draws
from ensemblemcmc.gw.likelihood import log_likelihoods
from ensemblemcmc.gw.parameters import to_sources
from tests.gw import cases
from tests.gw.cases import BLACK_HOLES, REFERENCES, lal_waveform

NOISY = BLACK_HOLES | {"noise_seed": 3, "detectors": "H1,L1,V1"}


def posterior_draws(setup, count):
    return setup.pilot.parameters[setup.pilot.choose(count, np.random.default_rng(1))]


def test_the_default_problem_is_the_benchmark():
    injection = cases.setup().injection
    assert round(injection.snr, 2) == 607.06
    assert (injection.segment, len(injection.band)) == (2048, 3_754_394)


@pytest.mark.parametrize("name", REFERENCES)
def test_dense_and_binned_likelihoods_match_the_references(name):
    reference, setup = cases.reference(name), cases.reference_setup(name)
    rows = np.array(reference["dense_checks"]["rows"])
    assert setup.injection.snr == pytest.approx(reference["optimal_snr"], rel=1e-7)
    assert setup.injection.distance == pytest.approx(
        reference["problem"]["luminosity_distance_mpc"], rel=1e-7
    )
    np.testing.assert_allclose(setup.injection.log_likelihood(rows[:, :4]), rows[:, 4], 0, 1e-3)
    np.testing.assert_allclose(setup.log_likelihood(rows[:, :4]), rows[:, 4], 0, 2e-3)
    assert setup.pilot.log_evidence == pytest.approx(reference["log_evidence"]["value"], abs=0.04)


def test_a_noisy_network_has_the_likelihood_that_lalsuite_gives_its_strain():
    import lal

    setup = cases.setup(**NOISY)
    injection, problem = setup.injection, setup.problem
    f, time = injection.frequencies, lal.LIGOTimeGPS(problem.gps_time)

    def residuals(parameters):
        h = lal_waveform(f, parameters, injection.distance, problem.f_min, problem.phase)
        cosine, templates = np.cos(problem.inclination), []
        for site in map(lal.cached_detector_by_prefix.get, problem.detectors.split(",")):
            sky = problem.ra, problem.dec
            gmst = lal.GreenwichMeanSiderealTime(time)
            plus, cross = lal.ComputeDetAMResponse(site.response, *sky, problem.psi, gmst)
            shift = np.exp(
                -2j * np.pi * f * lal.TimeDelayFromEarthCenter(site.location, *sky, time)
            )
            templates.append((plus * (1 + cosine**2) / 2 - 1j * cross * cosine) * h * shift)
        return (injection.strain() - templates) * np.sqrt(4 / injection.segment / injection.psd)

    noise, draws = residuals(problem.truth), posterior_draws(setup, 5)
    expected = [(np.abs(noise) ** 2 - np.abs(residuals(draw)) ** 2).sum() / 2 for draw in draws]
    np.testing.assert_allclose(injection.log_likelihood(draws), expected, 0, 1e-3)
    np.testing.assert_allclose(setup.log_likelihood(draws), expected, 0, 0.02)
    assert stats.kstest(noise.view(float).ravel(), "norm").pvalue > 1e-3
    assert np.abs(np.corrcoef(noise.real) - np.eye(3)).max() < 4 / np.sqrt(len(f))


def test_a_seed_fixes_the_noise():
    first, again, other = (
        gw.Injection(gw.Problem(**BLACK_HOLES, noise_seed=seed)).strain() for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(first, again)
    assert (first != other).all()


def test_the_gradient_is_exact_in_all_three_regions():
    setup = cases.setup(**NOISY)
    for point in posterior_draws(setup, 3):
        steps = 1e-7 * np.diag([point[0], 0.1, 1, 1])
        rises = np.subtract(*setup.injection.log_likelihood([point + steps, point - steps]))
        np.testing.assert_allclose(
            setup.injection.gradient(point), rises / 2 / steps.diagonal(), 1e-5
        )


def test_the_finest_bins_are_the_dense_grid_even_far_from_the_source():
    injection = gw.Injection(gw.Problem(mass1=150, mass2=100, target_snr=20, noise_seed=1))
    nodes = binned_nodes(injection, bin_edges(injection, epsilon=1e-9, chi=1))
    corners = injection.problem.prior
    binned = log_likelihoods(to_sources(corners), nodes)
    np.testing.assert_allclose(binned, injection.log_likelihood(corners), rtol=1e-6)


def test_the_guard_refines_coarse_bins_or_says_that_it_cannot():
    problem = gw.Problem(**NOISY)
    setup = gw.prepare(problem, gw.Binning(epsilon=32))
    assert setup.binning.epsilon <= 8
    draws = posterior_draws(setup, 50)
    assert np.abs(setup.log_likelihood(draws) - setup.injection.log_likelihood(draws)).max() < 0.04
    assert not check_draws(setup.injection, draws, setup.log_likelihood(draws) + 0.06).passed
    with pytest.raises(ValueError, match="Raise max_rb_refinements"):
        gw.prepare(problem, gw.Binning(epsilon=32, max_rb_refinements=0))


def test_a_damaged_cache_is_rebuilt(tmp_path):
    made = gw.prepare(problem := gw.Problem(**BLACK_HOLES), cache=tmp_path)
    (path,) = tmp_path.iterdir()
    whole = path.read_bytes()
    for damaged in whole[: len(whole) // 2], b"other bytes":
        path.write_bytes(damaged)
        assert gw.prepare(problem, cache=tmp_path).parity == made.parity
        assert path.stat().st_size == len(whole)


def test_a_cached_setup_is_the_same_and_serves_no_other_problem(tmp_path, monkeypatch):
    problem = gw.Problem(**BLACK_HOLES)
    made = gw.prepare(problem, cache=tmp_path / "cache")
    louder = gw.Problem(**BLACK_HOLES | {"target_snr": 21})
    assert gw.prepare(louder, cache=tmp_path / "cache").parity != made.parity
    monkeypatch.delattr("ensemblemcmc.gw.setup.survey")
    loaded = gw.prepare(problem, cache=tmp_path / "cache")
    np.testing.assert_array_equal(loaded.pilot.log_weights, made.pilot.log_weights)
    assert (loaded.binning, loaded.parity) == (made.binning, made.parity)
