import heapq

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ensemblemcmc.executors.dealing import Dealer


def taught(seconds):
    dealer = Dealer()
    dealer.learn(list(seconds))
    return dealer


@given(st.integers(0, 3000), st.none() | st.integers(1, 200), st.lists(st.floats(0, 1e4)))
def test_chunks_cover_the_items_once_and_occupy_the_workers(length, workers, seconds):
    chunks = [range(length)[part] for part in taught(seconds).cut(length, workers)]
    assert [item for chunk in chunks for item in chunk] == list(range(length))
    assert max(map(len, chunks), default=0) <= -(-length // (workers or length or 1))


def test_even_times_give_each_worker_one_task_and_slow_items_go_alone():
    assert len(list(taught([2e-3] * 16).cut(16, 2))) == 2
    assert len(list(taught([1.0] * 16).cut(16, 2))) == 16


def test_uneven_times_finish_nearly_as_soon_as_with_one_item_in_each_task():
    rounds = 1e-3 * np.random.default_rng(0).lognormal(0, 1, (200, 256))

    def duration(dealer):
        total = 0
        for seconds in rounds:
            free_at = [0.0] * 8
            for part in dealer.cut(len(seconds), len(free_at)):
                heapq.heapreplace(free_at, free_at[0] + seconds[part].sum())
            total += max(free_at)
        return total

    finest = duration(Dealer())
    assert duration(taught(rounds[0])) < 1.05 * finest
    assert duration(taught([1e-3])) > 1.1 * finest  # one equal share each
