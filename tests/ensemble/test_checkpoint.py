import numpy as np
import pytest
from randomgen import ThreeFry

import ensemblemcmc as em
from ensemblemcmc.storage import FormatError
from tests.support.ensembles import BUILT_IN, MIXTURE, assert_same, cloud, normal, start


class Walk(em.Move):
    def propose(self, rng, position, complement):
        return position + rng.normal(size=len(position)), 0.0


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.h5"


@pytest.mark.parametrize(
    "options",
    [
        {"move": MIXTURE, "walker_ids": range(32, 0, -2)},
        {"move": em.MoveMixture(BUILT_IN, np.array([1, 2, 0, 3]), "cycle"), "rng": ThreeFry(1)},
        {"move": em.DEMove(np.float32(0.3), 0.1), "initial": cloud(dtype=np.float32)},
        {"move": em.MoveMixture([em.WalkMove(3), em.RandomWalkMove(np.eye(3) + 0.5)], [1, 1])},
    ],
)
def test_a_loaded_state_continues_bit_for_bit(path, options):
    state = start(**options)
    state.save(path)
    state.step(7).save(path)
    loaded = em.load(path, normal, executor=em.ThreadedExecutor(2))
    assert_same(loaded.snapshot(), state.snapshot())
    assert_same(loaded.sample(20), state.sample(20))


def test_the_last_external_address_is_kept(path):
    start().step(rng=5).save(path)
    with pytest.raises(ValueError, match="would repeat"):
        em.load(path, normal).step(rng=5)


def test_a_move_of_the_users_is_passed_again(path):
    state = start(move=Walk()).step(3)
    state.save(path)
    with pytest.raises(ValueError, match="Walk, which is not built in"):
        em.load(path, normal)
    with pytest.raises(ValueError, match="counts for 1 moves"):
        em.load(path, normal, move=MIXTURE)
    assert_same(em.load(path, normal, move=Walk()).sample(3), state.sample(3))


def test_another_target_is_refused(path):
    start().save(path)
    with pytest.raises(ValueError, match="another log density"):
        em.load(path, lambda x: normal(x - 1))


def test_a_foreign_file_is_neither_read_nor_replaced(path):
    path.write_text("x,y\n1,2\n")
    for use in (lambda: em.load(path, normal), lambda: start().save(path)):
        with pytest.raises(FormatError):
            use()
    assert path.read_text() == "x,y\n1,2\n"
