import numba
import numpy as np
import pytest

import ensemblemcmc as em
from ensemblemcmc import flows
from ensemblemcmc.flows.jumps import Jumps
from tests.flows.cases import assert_occupancy, funnel, mixture, normal_args, ring
from tests.support import posteriors
from tests.support.ensembles import Counted
from tests.support.truth import LIMIT, assert_matches_reference, assert_moments, errors_in_se

pytestmark = pytest.mark.filterwarnings("ignore::ensemblemcmc.ConvergenceWarning")
EVEN, UNEVEN = np.full(6, 1 / 6), 2.0 ** np.arange(6) / 63


@pytest.mark.parametrize(
    ("chains", "dim", "weights", "unit"),
    [(1, 2, EVEN, 1.0), (4, 2, EVEN, 1e-4), (1, 2, UNEVEN, 1e5), (4, 4, UNEVEN, 1.0)],
)
def test_every_mode_of_the_ring_gets_its_share(chains, dim, weights, unit):
    means = unit * ring(dim)
    args = means, weights, unit / 2
    result = flows.sample_imh(mixture, means[:chains], args, 6 * unit, 0, draws=8000 // chains)
    assert_occupancy(result.positions, means, weights)
    assert result.statistics["acceptance_rate"].mean() > (0.8 if dim == 2 else 0.6)
    assert result.converged


@pytest.mark.parametrize(("mean", "sd"), [(0.0, 1e-4), (30.0, 1.0), (0.0, 1e3)])
def test_a_wrong_scale_is_survived(mean, sd):
    result = flows.sample_imh(mixture, np.zeros((4, 3)), normal_args(3, mean, sd), rng=0)
    assert_moments(result.positions, mean, sd)


@pytest.mark.parametrize("name", ["kidiq", "kilpisjarvi"])
def test_a_real_posterior_with_bounds(name):
    posterior = posteriors.load(name)
    starts = np.tile(posterior.start, (4, 1))
    result = flows.sample_imh(
        posterior.logdensity, starts, posterior.args, rng=0, bounds=posterior.bounds
    )
    assert_matches_reference(result.positions, posterior)
    assert result.converged


@pytest.mark.parametrize("every", [1, 100], ids=["online", "in blocks"])
def test_chains_train_a_proposal_from_nothing(every):
    chains = flows.FlowChains(mixture, ring()[:4], (ring(), EVEN, 0.5), rng=0)
    trainer = flows.Trainer(flows.FlowProposal(flows.spline_flow(2, scale=6)), rng=0)
    draws = chains.jump(chains.learn(trainer, 1500, every), 2000)
    assert draws.statistics["acceptance_rate"].mean() > 0.6
    assert_occupancy(draws.positions, ring(), EVEN)


def test_the_defence_brings_back_a_forgotten_mode():
    def visits(defence):
        means, flow = ring()[::3], flows.realnvp(2, location=[6, 0], scale=0.1)
        chains = flows.FlowChains(mixture, means[:1], (means, np.ones(2), 0.5), rng=0)
        proposal = flows.FlowProposal(flow, defence=defence, location=0, scale=6)
        return (chains.jump(proposal, 20_000).positions[..., 0] < 0).any()

    assert visits(0.03)
    assert not visits(0.0)


def test_previous_and_proposed_points_are_weighted_by_acceptance():
    points, rows = np.arange(4.0).reshape(4, 1, 1), np.array([[0], [0], [2], [2]])
    sample = Jumps(points, -points[..., 0], rows, np.array([[0.25], [0.5], [0]])).weighted()
    np.testing.assert_array_equal(sample.points[:, 0], [0, 1, 2])
    np.testing.assert_array_equal(sample.weights, [0.75 + 0.5, 0.25, 0.5 + 1])


def test_a_collapse_is_reverted():
    chains = flows.FlowChains(mixture, np.zeros((4, 2)), normal_args(2), rng=0)
    good = flows.FlowProposal(flows.realnvp(2))
    trainer = flows.Trainer(good, rate=1.0, rng=0)
    assert chains.learn(trainer, 100, every=100, fit_steps=5) is not good
    chains.learn(trainer, 100, every=100, fit_steps=0)
    assert trainer.reverts == 1
    np.testing.assert_array_equal(trainer.proposal.flow.parameters, good.flow.parameters)


def test_a_seed_fixes_every_bit_on_any_executor():
    def run(**options):
        args = normal_args(2)
        return flows.sample_imh(mixture, np.eye(2), args, rng=3, warmup=50, **options)

    serial, threaded = run(draws=50), run(draws=50, executor=em.ThreadedExecutor(2))
    np.testing.assert_array_equal(serial.positions, threaded.positions)
    assert serial.metadata["flow"]["parameters"].tolist() == (
        run(draws=500).metadata["flow"]["parameters"].tolist()
    ), "the flow must be frozen while it proposes the reported draws"


def test_every_call_is_counted_and_the_result_can_be_saved(tmp_path):
    target = Counted()
    result = flows.sample_imh(target, np.eye(2), rng=0, warmup=50, draws=50)
    assert result.evaluations == target.calls
    result.save(tmp_path / "result.h5")
    assert flows.Flow.from_record(em.Result.load(tmp_path / "result.h5").metadata["flow"]).dim == 2


def test_an_error_leaves_the_chains_where_they_were():
    chains = flows.FlowChains(Counted(30, KeyError("mine")), np.eye(2), rng=0)
    with pytest.raises(KeyError):
        chains.jump(flows.FlowProposal(flows.realnvp(2)), 50)
    np.testing.assert_array_equal(chains.positions, np.eye(2))


def test_a_hopeless_flow_is_not_called_converged():
    flow = flows.realnvp(3, scale=30)
    result = flows.sample_imh(mixture, np.eye(3), normal_args(3), rng=0, flow=flow, warmup=0)
    assert "of the proposals were accepted" in " ".join(result.reasons)


@numba.njit(cache=True)
def cauchy(x):
    return -np.sum(np.log1p(x * x))


@pytest.mark.parametrize("seed", [0, 1])
def test_long_tails_are_learned_or_the_run_is_not_converged(seed):
    result = flows.sample_imh(cauchy, np.full((4, 2), 0.5), rng=seed)
    beyond = abs(result.positions) > np.tan(0.495 * np.pi)
    assert not result.converged or errors_in_se(beyond, 0.01)[0].max() < LIMIT


@pytest.mark.parametrize("dim", [1, 3])
def test_probability_out_of_reach_is_not_called_converged(dim):
    """The chains mix well in the core, and never learn of the wide part around it."""

    def logdensity(x):
        squares = np.sum(x * x)
        return np.logaddexp(-squares / 2, np.log(0.02 / 60**dim) - squares / (2 * 60**2))

    flow = flows.realnvp(dim)
    result = flows.sample_imh(logdensity, np.zeros((4, dim)), rng=0, flow=flow, warmup=0)
    assert "out of the flow's reach" in " ".join(result.reasons)


def test_a_deep_funnel_is_not_called_converged():
    result = flows.sample_imh(funnel, np.full((4, 5), 0.5), rng=1)
    assert "funnel" in " ".join(result.reasons)


def test_an_improper_pole_that_rounding_cuts_off_is_not_called_converged():
    result = flows.sample_imh(lambda x: -np.log(2 - x[0]), np.ones((4, 1)), rng=0, bounds=(0, 2))
    assert "improper" in result.reasons[0]


def test_too_many_draws_are_refused_before_the_warm_up():
    target = Counted()
    with pytest.raises(MemoryError, match="Keep fewer"):
        flows.sample_imh(target, np.eye(2), draws=10**12)
    assert target.calls < 10


def test_too_many_dimensions_are_refused():
    with pytest.raises(ValueError, match="limit is 50"):
        flows.sample_imh(mixture, np.zeros((2, 51)), normal_args(51))
