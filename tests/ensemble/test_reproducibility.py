"""One seed gives the same bits, however the run is arranged."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from randomgen import ThreeFry

import ensemblemcmc as em
from tests.support.ensembles import MIXTURE, assert_same, batched, cloud, normal, start


class Jitter(em.Move):
    def propose(self, rng, position, complement):
        return position + 0.3 * (rng.random() - 0.5) * (complement[0] - complement[-1]), 0.0


ALL_KINDS = em.MoveMixture([*MIXTURE.moves, Jitter()], [1] * 5)
seeds = st.integers(0, 2**64) | st.integers(0, 99).map(ThreeFry)


@given(seeds, st.integers(6, 21), st.lists(st.integers(0, 9), min_size=1, max_size=4))
def test_division_into_calls(rng, walkers, parts):
    whole, pieces, stepped = (start(normal, cloud(walkers), rng, move=ALL_KINDS) for _ in range(3))
    expected, draws = whole.sample(sum(parts)), [pieces.sample(part) for part in parts]
    assert np.array_equal(np.concatenate([part.positions for part in draws]), expected.positions)
    for _ in range(sum(parts)):
        stepped.step()
    assert_same(pieces.snapshot(), whole.snapshot())
    assert_same(stepped.snapshot(), whole.snapshot())


@given(seeds, st.permutations(range(11)), st.sets(st.integers(0, 2**62), min_size=11, max_size=11))
def test_walker_order_with_ids(rng, order, ids):
    initial, ids = cloud(11), np.array(list(ids))
    plain = start(normal, initial, rng, move=ALL_KINDS, walker_ids=ids).sample(20)
    permuted = start(normal, initial[order], rng, move=ALL_KINDS, walker_ids=ids[order]).sample(20)
    assert np.array_equal(permuted.positions, plain.positions[:, order])
    assert np.array_equal(permuted.walker_ids, ids[order])


@pytest.mark.parametrize(
    "variant",
    [
        {"target": normal.py_func},
        {"target": batched(normal)},
        {"target": batched(normal), "executor": em.ThreadedExecutor(2)},
        {"executor": em.ThreadedExecutor(3)},
        {"initial": cloud().tolist()},
        {"initial": np.asfortranarray(cloud())},
        {"initial": cloud().astype(">f8")},
        {"logdensities": [normal(x) for x in cloud()]},
        {"move": em.MoveMixture(MIXTURE.moves, [3.0, 3.0, 2.0, 2.0])},
    ],
    ids="-".join,
)
def test_equivalent_inputs(variant):
    assert_same(start(**{"move": MIXTURE} | variant).sample(40), start(move=MIXTURE).sample(40))


@given(st.integers(1, 7), st.integers(0, 6))
def test_thinning_keeps_every_thin_th_sweep(thin, draws):
    full, thinned = start(move=MIXTURE), start(move=MIXTURE)
    expected, kept = full.sample(draws * thin), thinned.sample(draws, thin=thin)
    for every, some in zip(expected[:-1], kept[:-1], strict=True):
        assert np.array_equal(every[thin - 1 :: thin], some)
    assert_same(full.snapshot(), thinned.snapshot())


def test_the_progress_bar_changes_nothing(capsys):
    assert_same(start().sample(10, thin=3, progress=True), start().sample(10, thin=3))
    assert "30/30" in capsys.readouterr().err


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))]
)
def test_a_copy_continues_alike_and_apart(clone):
    state = start(move=MIXTURE).step(5)
    twin = clone(state)
    assert_same(twin.snapshot(), state.snapshot())
    assert_same(twin.sample(10), state.sample(10))


def test_seeds_and_families_give_different_runs():
    ends = [start(rng=rng).step(3).snapshot().positions for rng in (1, 2, ThreeFry(1), None, None)]
    assert len({end.tobytes() for end in ends}) == len(ends)


def test_long_double_runs_the_same_mathematics_uncompiled():
    def target(x):
        assert x.dtype == np.longdouble
        return -(x @ x) / 2

    wide = start(target, cloud(dtype=np.longdouble), move=MIXTURE).sample(15)
    plain = start(move=MIXTURE).sample(15)
    assert wide.positions.dtype == wide.logdensities.dtype == np.longdouble
    assert np.array_equal(wide.accepted, plain.accepted)
    np.testing.assert_allclose(wide.positions.astype(float), plain.positions, atol=1e-9)


def test_the_split_is_uniform():
    """Each of the 10 + 10 first groups of five walkers is as likely as any other."""
    seen = []

    def batch(values, positions):
        seen.append(frozenset(positions[:, 0].round()))
        values[:] = -np.inf

    target, move = em.BatchedLogDensity(normal, batch), em.DEMove(1e-6)
    with pytest.warns(em.StalledWarning):
        start(target, np.arange(5.0)[:, None], move=move).step(6000)
    counts = np.array([seen[::2].count(group) for group in set(seen[::2])])
    assert len(counts) == 20
    assert np.sum((counts - 300) ** 2 / 300) < 60  # chi-square with 19 degrees: p = 4e-6
