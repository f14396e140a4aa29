import numpy as np
import pytest
import randomgen

import ensemblemcmc as em
from ensemblemcmc.rng.keys import PHILOX, THREEFRY, derive_key

GENERATORS = [
    np.random.default_rng,
    np.random.RandomState,
    lambda seed: np.random.Generator(np.random.Philox(seed)),
    lambda seed: np.random.Generator(randomgen.Philox(seed)),
    lambda seed: np.random.Generator(randomgen.ThreeFry(seed)),
    lambda seed: np.random.Generator(randomgen.Xoshiro256(seed)),
]


@pytest.mark.parametrize("make", GENERATORS)
def test_an_unchanged_generator_repeats_and_a_used_one_does_not(make):
    rng = make(3)
    keys = [derive_key(rng)]
    assert keys[0] == derive_key(rng) == derive_key(make(3)) != derive_key(make(4))
    for _ in range(5):  # within one block, only the buffer position differs
        rng.random()
        keys.append(derive_key(rng))
    assert len(set(keys)) == len(keys)


def test_threefry_keeps_its_family_and_all_else_is_philox():
    threefry = randomgen.ThreeFry(1)
    assert derive_key(threefry).family == derive_key(em.substream(threefry, 2)).family == THREEFRY
    others = 1, None, np.random.PCG64(1), randomgen.ThreeFry(1, number=2), em.substream(1, 2)
    assert {derive_key(rng).family for rng in others} == {PHILOX}


def test_substreams_differ_by_every_index():
    addresses = [(), (0,), (1,), (0, 0), (0, 1), (1, 0), (1, 23), (12, 3), (2**70,)]
    draws = [em.substream(5, *address).random() for address in addresses]
    assert len(set(draws)) == len(addresses)
    assert draws[3] == em.substream(np.int64(5), np.int32(0), 0).random()


def test_none_is_fresh_entropy():
    assert derive_key(None) != derive_key(None)


@pytest.mark.parametrize("rng", [1.5, "1", True, np.random, -1])
def test_bad_seeds_are_refused(rng):
    with pytest.raises((TypeError, ValueError), match=r"rng must be|negative"):
        derive_key(rng)


def test_spawned_seed_sequences_give_distinct_repeatable_keys():
    keys, again = (list(map(derive_key, np.random.SeedSequence(1).spawn(3))) for _ in range(2))
    assert keys == again
    assert len(set(keys)) == 3
