import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ensemblemcmc as em
from tests.support.ensembles import Counted, assert_same, cloud, start

PLANE = cloud(16, 2) @ cloud(2, 3, seed=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"initial": np.zeros(16)}, r"positions\[:, None\]"),
        ({"initial": np.zeros((0, 3))}, "shape"),
        ({"initial": np.zeros((4, 0))}, "shape"),
        ({"initial": [[1, 2], [3]]}, "same length"),
        ({"initial": cloud().T}, "transpose"),
        ({"initial": cloud() * 1j}, "real numbers"),
        ({"initial": cloud().astype(str)}, "real numbers"),
        ({"initial": cloud().astype(str).astype(object)}, "real numbers"),
        ({"initial": np.ma.masked_less(cloud(), 0)}, "masked"),
        ({"initial": cloud() * [1, np.nan, 1]}, "coordinate 1 of row 0"),
        ({"initial": cloud() * [1, 1, np.inf]}, "coordinate 2 of row 0"),
        ({"initial": cloud() * [1, 0, 1]}, "same value of coordinate 1"),
        ({"initial": PLANE}, "only 2 of 3"),
        ({"initial": PLANE.astype(np.float32)}, "only 2 of 3"),
        ({"initial": PLANE + 1e6}, "only 2 of 3"),
        ({"initial": cloud(5)}, "at least 6 walkers"),
        ({"initial": cloud(3, 1), "move": em.DEMove()}, "at least 4 walkers"),
        ({"initial": cloud(7), "move": em.GaussianReplacementMove(0)}, "at least 8 walkers"),
        ({"initial": cloud(dtype="f4"), "move": em.StretchMove(1 + 1e-10)}, "1.0 in float32"),
        ({"logdensities": np.zeros(15)}, "one for each walker"),
        ({"logdensities": np.zeros(16, complex)}, "real numbers"),
        ({"logdensities": np.full(16, np.nan)}, "never NaN"),
        ({"logdensities": np.full(16, np.inf)}, "never NaN"),
        ({"walker_ids": range(15)}, "one for each walker"),
        ({"walker_ids": [0, *range(15)]}, "0 is repeated"),
        ({"walker_ids": range(-1, 15)}, "integers from 0"),
        ({"walker_ids": np.arange(16) / 2}, "integers from 0"),
        ({"move": em.StretchMove}, "expected a move"),
        ({"executor": "threads"}, "executor must be"),
        ({"args": np.zeros(3)}, r"args=\(value,\)"),
        ({"compile": "yes"}, "compile must be"),
    ],
)
def test_bad_input_is_refused_before_any_target_call(options, message):
    target = Counted()
    with pytest.raises((TypeError, ValueError), match=message):
        start(target, **options)
    assert target.calls == 0


@pytest.mark.parametrize(
    "positions",
    [
        np.tanh(cloud()) * 1.7e308,
        (np.tanh(cloud()) * 3e38).astype(np.float32),
        cloud() * 1e-315,
        cloud() * [1e-200, 1, 1e200],
        1e9 + 1e-4 * cloud(),
        (1 + 1e-4 * cloud(100, 20)).astype(np.float32),
        cloud(100_000, 2, np.float32),
    ],
)
def test_extreme_starts_are_valid(positions):
    assert em.validate_positions(positions) is None


def test_numbers_held_as_objects_become_floats():
    assert_same(start(initial=cloud().astype(object)).sample(3), start().sample(3))


@given(st.integers(2, 8), st.integers(0, 99), st.integers(-100, 100), st.integers(0, 8))
def test_a_flat_ensemble_is_refused_at_any_scale_and_place(dim, seed, scale, distance):
    flat = cloud(4 * dim, dim - 1, seed=seed) @ cloud(dim - 1, dim, seed=seed + 1)
    with pytest.raises(ValueError, match="rank"):
        em.validate_positions((flat + 10.0**distance) * 10.0**scale)


@pytest.mark.parametrize(
    "make",
    [
        lambda: em.StretchMove(1),
        lambda: em.StretchMove(np.inf),
        lambda: em.StretchMove("2"),
        lambda: em.DEMove(gamma0=0),
        lambda: em.DEMove(sigma=-1),
        lambda: em.DESnookerMove(np.nan),
        lambda: em.GaussianReplacementMove(1.1),
        lambda: em.GaussianReplacementMove("automatic"),
        lambda: em.ThreadedExecutor(0),
        lambda: em.BatchedLogDensity(abs, None),
    ],
)
def test_bad_settings_are_refused(make):
    with pytest.raises((TypeError, ValueError), match=r"must|takes"):
        make()
