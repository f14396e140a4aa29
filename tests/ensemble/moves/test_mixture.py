import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ensemblemcmc as em
from tests.support.ensembles import assert_same, cloud, start

THREE = [em.StretchMove(), em.DEMove(), em.StretchMove(3)]


@given(st.lists(st.integers(0, 4), min_size=3, max_size=3).filter(any), st.integers(0, 9))
def test_a_cycle_runs_in_blocks_across_calls(weights, warmup):
    state = start(move=em.MoveMixture(THREE, weights, "cycle")).step(warmup)
    expected = np.tile(np.repeat(range(3), weights), 30)[warmup : warmup + 20]
    assert state.sample(20).move_indices.tolist() == expected.tolist()


@pytest.mark.parametrize("unit", [1, 2e307, 1e-320])
def test_random_weights_are_probabilities(unit):
    state = start(move=em.MoveMixture(THREE, [7 * unit, 0, 3 * unit]))
    counts = np.bincount(state.sample(10_000).move_indices)
    assert counts[1] == 0
    assert abs(counts[0] - 7000) < 5 * np.sqrt(10_000 * 0.7 * 0.3)


def test_a_move_of_weight_zero_asks_for_nothing():
    mixture = em.MoveMixture([em.StretchMove(), em.DESnookerMove()], [1, 0])
    assert_same(
        start(initial=cloud(3, 1), move=mixture).sample(5), start(initial=cloud(3, 1)).sample(5)
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], []), "at least one"),
        ((THREE, [1, 1]), "as many weights"),
        ((THREE, [0, 0, 0]), "nor all zero"),
        ((THREE, [1, -1, 1]), "negative"),
        ((THREE, [1, np.nan, 1]), "finite"),
        ((THREE, [1, 0.5, 1], "cycle"), "whole numbers"),
        ((THREE, [2**62] * 3, "cycle"), "sum below"),
        ((THREE, [1, 1, 1], "sweep"), "schedule must be"),
        (([em.MoveMixture(THREE, [1, 1, 1])], [1]), "do not nest"),
        ((["stretch"], [1]), "expected a move"),
    ],
)
def test_bad_mixtures_are_refused(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        em.MoveMixture(*arguments)
