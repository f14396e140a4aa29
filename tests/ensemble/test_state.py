import tracemalloc

import numpy as np
import pytest
from randomgen import ThreeFry

import ensemblemcmc as em
from tests.support.ensembles import MIXTURE, Counted, assert_same, cloud, normal, start

CYCLE = em.MoveMixture([em.StretchMove(), em.DEMove()], [2, 1], "cycle")


def test_the_initial_record():
    seen = start().current_state()
    assert np.array_equal(seen.positions, cloud())
    assert np.array_equal(seen.candidates, seen.positions)
    assert seen.logdensities.tolist() == [normal(x) for x in cloud()]
    assert np.array_equal(seen.candidate_logdensities, seen.logdensities)
    assert not np.any([seen.accepted, seen.acceptance_probabilities])
    assert (seen.move_index, seen.sweep_count, seen.attempts[0]) == (-1, 0, 0)
    assert np.isnan(seen.acceptance_rate).all()


def test_call_counts():
    target = Counted()
    state = start(target)
    assert target.calls == 16
    state.step(3).sample(2)
    assert target.calls == 16 * 6
    start(target, logdensities=np.zeros(16)).synchronize(cloud(), np.zeros(16)).step(0).sample(0)
    assert target.calls == 16 * 6


def test_the_record_explains_each_sweep():
    state = start(move=MIXTURE)
    for _ in range(20):
        before, after = state.snapshot(), state.step().snapshot()
        expected = np.where(after.accepted[:, None], after.candidates, before.positions)
        assert np.array_equal(after.positions, expected)
        assert after.logdensities.tolist() == [normal(x) for x in after.positions]
        assert after.candidate_logdensities.tolist() == [normal(x) for x in after.candidates]
        if after.move_index == 1:
            ratio = np.exp(after.candidate_logdensities - before.logdensities)
            np.testing.assert_allclose(after.acceptance_probabilities, np.minimum(ratio, 1))


def test_counts_agree_with_the_history():
    state = start(move=MIXTURE)
    draws, seen = state.sample(200), state.current_state()
    assert seen.attempts.tolist() == (16 * np.bincount(draws.move_indices)).tolist()
    accepted = np.bincount(draws.move_indices, draws.accepted.sum(axis=1))
    assert seen.acceptances.tolist() == accepted.tolist()


def test_borrowed_arrays_are_live_and_read_only():
    state = start()
    seen = state.current_state()
    assert seen.positions is state.step(3).current_state().positions
    assert np.array_equal(seen.candidates, state.snapshot().candidates)
    assert seen.sweep_count == 0
    assert not any(array.flags.writeable for array in seen[:-2])


def test_nothing_else_is_shared():
    initial, cache, ids = cloud(), np.array([normal(x) for x in cloud()]), np.arange(16)
    state, twin = start(initial=initial, logdensities=cache, walker_ids=ids), start()
    for array in initial, cache, ids, *state.sample(3), *state.snapshot()[:-2]:
        array.fill(0)
    draws, snapshot = state.sample(2), state.snapshot()
    state.step(5)
    assert_same(draws, twin.step(3).sample(2))
    assert_same(snapshot, twin.snapshot())


def test_a_target_may_keep_and_spoil_its_argument():
    kept = []

    def vandal(x):
        value = normal(x)
        x *= 2
        kept.append((x, value))
        return value

    assert_same(start(vandal).sample(5), start().sample(5))
    assert all(normal(x / 2) == value for x, value in kept)


@pytest.mark.parametrize(
    ("given", "stored"), [(int, np.float64), (np.float32, np.float32), (np.float16, np.float32)]
)
def test_dtypes(given, stored):
    draws = start(initial=(5 * cloud()).astype(given)).sample(10)
    assert (draws.positions.dtype, draws.logdensities.dtype) == (stored, np.float64)
    assert (draws.positions % 1).any()


def test_synchronize_keeps_counts_and_clears_the_record():
    state, positions, values = start(move=CYCLE).step(2), cloud(seed=1), np.full(16, -9.0)
    before, after = state.snapshot(), state.synchronize(positions, values).snapshot()
    fresh = start(initial=positions, logdensities=values, move=CYCLE).snapshot()
    kept = {name: getattr(before, name) for name in ("attempts", "acceptances", "sweep_count")}
    positions[:] = values[:] = 0
    assert_same(state.snapshot(), after)
    assert_same(after, fresh._replace(**kept))
    assert state.step().current_state().move_index == 1


def test_synchronizing_with_itself_keeps_the_stream():
    state = start().step(3)
    state.synchronize(*state.current_state()[:2])
    assert_same(state.sample(5), start().step(3).sample(5))


@pytest.mark.parametrize(
    ("positions", "values", "message"),
    [
        (cloud(15), np.zeros(15), "ensemble's shape"),
        (cloud(16, 2), np.zeros(16), "ensemble's shape"),
        (cloud(), np.zeros(15), "one for each walker"),
        (cloud() * 1e60, np.zeros(16), "finite in float32"),
        (cloud(), np.full(16, np.nan), "never NaN"),
        (cloud(), np.full(16, np.inf), "never NaN"),
    ],
)
def test_a_refused_synchronize_changes_nothing(positions, values, message):
    state = start(initial=cloud(dtype=np.float32)).step(2)
    before = state.snapshot()
    with pytest.raises(ValueError, match=message):
        state.synchronize(positions, values)
    assert_same(state.snapshot(), before)


def test_an_external_step_depends_on_its_address_alone():
    outer = em.substream(9, 4)
    first, second, third = (start(rng=seed, move=MIXTURE) for seed in (1, 2, 1))
    assert_same(first.step(rng=outer).snapshot(), second.step(rng=outer).snapshot())
    third.step(rng=outer, proposal_index=1)
    assert not np.array_equal(third.snapshot().candidates, first.snapshot().candidates)
    assert outer.random() == em.substream(9, 4).random()


def test_external_steps_advance_the_cycle():
    state = start(move=CYCLE)
    used = [state.step(rng=em.substream(9, i)).current_state().move_index for i in range(4)]
    assert [*used, *state.sample(2).move_indices] == [0, 0, 1, 0, 0, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda state: state.step(rng=7), "would repeat"),
        (lambda state: state.step(rng=ThreeFry(1)), "draws from Philox"),
        (lambda state: state.step(2, rng=8), "one sweep"),
        (lambda state: state.step(rng=8, proposal_index=-1), "at least 0"),
        (lambda state: state.step(proposal_index=1), "pass rng"),
        (lambda state: state.step(-1), "at least 0"),
        (lambda state: state.step(1.5), "whole number"),
        (lambda state: state.sample(-1), "at least 0"),
        (lambda state: state.sample(1, thin=0), "at least 1"),
        (lambda state: state.sample(10**13), "thinned by"),
    ],
)
def test_a_refused_call_changes_nothing(call, message):
    state = start().step(rng=7)
    with pytest.raises((ValueError, MemoryError), match=message):
        call(state)
    assert_same(state.sample(2), start().step(rng=7).sample(2))


def test_memory_is_the_history_and_no_more():
    state = start(initial=cloud(32, 5)).step()
    tracemalloc.start()
    state.step(20_000)
    stepping = tracemalloc.get_traced_memory()[1]
    draws = state.sample(5000)
    sampling = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert stepping < 50_000
    assert sampling < 1.01 * sum(array.nbytes for array in draws)
