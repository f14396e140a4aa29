"""A deliberately bad flow costs speed and nothing else, in every way that a flow is used."""

import numpy as np
import pytest

import ensemblemcmc as em
from ensemblemcmc import flows, gradient
from ensemblemcmc.flows.proposal import Proposer
from tests.flows.cases import mixture, normal_args, normal_gradient, shaken
from tests.support.truth import assert_moments

BAD = shaken(2, bins=4, size=0.12, seed=1)
ARGS, STARTS = normal_args(2), np.random.default_rng(0).normal(size=(8, 2))


def chains():
    return flows.FlowChains(mixture, STARTS, ARGS, gradient=normal_gradient, rng=0)


def test_the_flow_is_bad():
    with pytest.raises(AssertionError, match="is off by"):
        assert_moments(BAD.sample(8000, rng=0)[:, None], 0, 1)


@pytest.mark.parametrize(("dim", "mean", "sd"), [(1, 0.0, 1.0), (2, 1e6, 1e-3), (4, -5.0, 1e4)])
def test_jumps(dim, mean, sd):
    flow = shaken(dim, bins=4)
    flow = flow.replace(location=mean + sd * flow.location, scale=sd * flow.scale)
    own = flows.FlowChains(mixture, np.full((8, dim), mean), normal_args(dim, mean, sd), rng=0)
    assert_moments(own.jump(flows.FlowProposal(flow), 10_000).positions[100:], mean, sd)


def test_a_broken_hastings_term_is_noticed(monkeypatch):
    monkeypatch.setattr(Proposer, "measure", lambda _, points: np.zeros(len(points)))
    with pytest.raises(AssertionError, match="is off by"):
        assert_moments(chains().jump(flows.FlowProposal(BAD), 10_000).positions[100:], 0, 1)


@pytest.mark.parametrize("kernel", [gradient.NUTS(), gradient.MALA()], ids=["NUTS", "MALA"])
def test_neutra(kernel):
    own = chains()
    own.transformation = flows.NeuTra(BAD)
    assert_moments(own.sample(gradient.warm_up(own, kernel, 200), 2500).positions, 0, 1)


def test_jumps_between_local_steps():
    own, proposal, parts = chains(), flows.FlowProposal(BAD), []
    kernel = gradient.warm_up(own, gradient.MALA(), 100)
    for _ in range(300):
        parts += own.sample(kernel, 2), own.jump(proposal, 2)
    draws = gradient.Draws.concatenate(parts)
    assert_moments(draws.positions, 0, 1)
    np.testing.assert_allclose(draws.logdensities, -np.square(draws.positions).sum(axis=2) / 2)


def test_the_ensemble_move_with_bounds():
    move = flows.FlowMove(flows.FlowProposal(BAD, bounds=[(0, None), (None, 0)]))
    state = em.initialize(0, mixture, abs(STARTS) * [1, -1], ARGS, move=move)
    mean = np.sqrt(2 / np.pi)  # of a half normal
    assert_moments(state.step(200).sample(15_000).positions, [mean, -mean], np.sqrt(1 - mean**2))


def test_the_ensemble_move_resumes_from_a_file(tmp_path):
    move = em.MoveMixture([flows.FlowMove(BAD), em.StretchMove()], [1, 1])
    state = em.initialize(0, mixture, STARTS, ARGS, move=move).step(10)
    state.save(tmp_path / "state.h5")
    resumed = em.load(tmp_path / "state.h5", mixture, ARGS, move=move)
    np.testing.assert_array_equal(resumed.sample(20).positions, state.sample(20).positions)


def test_a_flow_of_another_dimension_is_refused():
    with pytest.raises(ValueError, match="the flow has 3 dimensions"):
        em.initialize(0, mixture, STARTS, ARGS, move=flows.FlowMove(flows.realnvp(3)))
    with pytest.raises(ValueError, match="the flow has 3 dimensions"):
        chains().jump(flows.FlowProposal(flows.realnvp(3)))
