"""Posteriors against references that were made with LALSimulation and importance sampling."""

import functools

import numpy as np
import pytest
from scipy import stats

import ensemblemcmc as em
from ensemblemcmc import gw
from ensemblemcmc.flows.proposal import Proposer
from ensemblemcmc.gw.parameters import derived
from examples.benchmarks.gravitational_waves import credible_levels
from tests.gw import cases
from tests.gw.cases import REFERENCES
from tests.support.truth import LIMIT, errors_in_se

THIN_ARM = "bbh_55_spinning"  # whose spins' outer quantiles lie in the arm along eta = 1/4
NARROW = {"chirp_mass_min": 24.2, "chirp_mass_max": 24.5, "eta_min": 0.23}


@functools.cache
def sample(setup, n_chains=64, **settings):
    run = gw.run(setup, gw.Settings(n_chains=n_chains, block_draws=64_000 // n_chains, **settings))
    assert run.converged, run.result.reasons
    return run


def assert_shares(hits, shares, reference_error):
    errors, standard_errors = errors_in_se(hits, shares, reference_error)
    assert errors.max() < LIMIT, f"a share is off by {errors.max():.1f} standard errors"
    assert (standard_errors < np.sqrt(shares * (1 - shares) / 4000) + 1e-4).all(), "too short"


def assert_matches(positions, reference):
    levels = np.array(reference["quantile_levels_percent"]) / 100
    reference_error = np.sqrt(levels * (1 - levels) / reference["method"]["kish_ess"])
    columns = *np.moveaxis(positions, -1, 0), derived(positions)[..., 2]
    for column, summary in zip(columns, reference["posterior"].values(), strict=True):
        assert_shares(column[..., None] < summary["quantiles"], levels, reference_error)
    edge = reference["fraction_eta_within_1e_3_of_quarter"]
    assert_shares(positions[..., 1:2] > 0.249, edge["value"], edge["mc_error"])


@pytest.mark.parametrize("name", REFERENCES)
def test_the_references_are_reproduced(name):
    run = sample(cases.reference_setup(name))
    assert_matches(run.result.positions, cases.reference(name))
    assert run.parity.error < 0.01


@pytest.mark.parametrize("kernel", ["hmc", "mala", "mmala", "random-walk", "uld"])
def test_every_kernel_finds_the_thin_arm(kernel):
    run = sample(cases.reference_setup(THIN_ARM), kernel=kernel, n_chains=32, n_leapfrog=4)
    assert_matches(run.result.positions, cases.reference(THIN_ARM))
    assert any("biased" in note for note in run.result.notes) == (kernel == "uld")


def test_the_comparison_notices_a_thin_arm_that_is_a_third_too_light():
    positions = sample(cases.reference_setup(THIN_ARM)).result.positions.copy()
    draws, generator = positions.reshape(-1, 4), np.random.default_rng(0)
    lost = (np.abs(draws[:, 2]) > 0.4) & (generator.random(len(draws)) < 1 / 3)
    draws[lost] = generator.choice(draws, lost.sum())
    with pytest.raises(AssertionError, match="a share is off"):
        assert_matches(positions, cases.reference(THIN_ARM))


class MisjudgedJumps(em.StudentMixtureMove):
    """Draws from the pipeline's t distribution, with the Hastings term of one a tenth wider."""

    def __init__(self, mean, cholesky, dof):
        super().__init__([mean, mean], [cholesky, 1.1 * cholesky], dof, weights=[1e-300, 1])

    def students(self, layout):
        return super().students(layout)._replace(weights=np.array([1.0, 0.0]))


@pytest.mark.parametrize("kernel", ["ensemble", "mala"])
def test_the_comparison_notices_a_broken_hastings_term(kernel, monkeypatch):
    measure = Proposer.measure
    monkeypatch.setattr(Proposer, "measure", lambda self, points: 0.85 * measure(self, points))
    monkeypatch.setattr("ensemblemcmc.gw.sampling.ensemble.StudentTMove", MisjudgedJumps)
    # The gate passes it, so only the truth can tell.
    run = sample.__wrapped__(cases.reference_setup(THIN_ARM), kernel=kernel, n_chains=32)
    with pytest.raises(AssertionError, match="a share is off"):
        assert_matches(run.result.positions, cases.reference(THIN_ARM))


def test_the_very_edge_of_equal_masses_is_filled():
    eta = sample(cases.setup()).result.positions[..., 1:2]
    assert_shares(eta > 0.24995, 0.024, 5e-4)


@pytest.mark.parametrize(
    ("fields", "is_fringed"),
    [
        (NARROW | {"target_snr": 9, "noise_seed": 2}, False),
        (NARROW | {"target_snr": 9, "f_ref": 3.0}, True),
        ({"target_snr": 1.5}, False),
    ],
    ids=["noise", "fringes", "faint"],
)
def test_the_chart_loses_none_of_the_prior(fields, is_fringed):
    """Draws from the prior, weighted by the likelihood, know nothing of the chart."""
    setup = cases.setup(mass1=36, mass2=22, spin_min=-0.1, spin_max=0.1, **fields)
    assert (setup.posterior.chart.dim == 5) == is_fringed
    draws = np.random.default_rng(0).uniform(*setup.problem.prior, (40_000, 4))
    weights = np.exp(setup.log_likelihood(draws))
    effective = weights.sum() ** 2 / (weights**2).sum()
    assert effective > 300
    assert setup.pilot.log_evidence == pytest.approx(np.log(weights.mean()), abs=0.2)
    levels = np.array([0.1, 0.5, 0.9])
    positions = sample(setup).result.positions
    for i in range(4):
        quantiles = np.quantile(draws[:, i], levels, weights=weights, method="inverted_cdf")
        error = np.sqrt(levels * (1 - levels) / effective)
        assert errors_in_se(positions[..., i, None] < quantiles, levels, error)[0].max() < LIMIT


def test_noisy_injections_are_calibrated():
    levels, converged = credible_levels(9)
    assert converged == 9
    assert stats.kstest(levels, "uniform").pvalue.min() > 1e-3
