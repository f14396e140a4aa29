from typing import NamedTuple

import numba
import numpy as np
import pytest

import ensemblemcmc as em
from ensemblemcmc import emcee
from ensemblemcmc.targets.gradients.factory import as_differentiable
from ensemblemcmc.targets.gradients.given import ValueAndGradient
from tests.support.ensembles import assert_same, cloud, normal, start


class Data(NamedTuple):
    centre: np.ndarray


@numba.njit
def shifted(x, centre):
    return normal(x - centre)


@numba.njit
def first_of(x, centres):
    return normal(x - centres[0])


@pytest.mark.parametrize(
    ("function", "argument", "is_compiled"),
    [
        (shifted, 0, True),
        (shifted, np.zeros(6)[::2], True),
        (first_of, Data(np.zeros(3)), True),
        (first_of, numba.typed.List([0.0]), True),
        (first_of, [0.0], False),
    ],
)
@pytest.mark.filterwarnings("ignore::numba.NumbaPendingDeprecationWarning")
def test_arguments_of_each_kind(function, argument, is_compiled):
    state = start(function, args=(argument,))
    assert_same(state.sample(10), start().sample(10))
    assert state.compilation.startswith("compiled") == is_compiled


def test_a_function_with_a_signature_and_one_with_a_default():
    typed = numba.njit("f8(f8[:])")(normal.py_func)
    defaulted = numba.njit(lambda x, centre=0.0: shifted(x, centre))
    for function in typed, defaulted:
        assert_same(start(function).sample(10), start().sample(10))


def test_an_inlined_function_that_allocates_stays_compiled():
    state = start(numba.njit(inline="always")(shifted.py_func), args=(np.zeros(3),))
    assert_same(state.sample(10), start().sample(10))
    assert state.compilation.startswith("compiled")


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (lambda x, record: normal(x) * record.scale, np.ones(1, [("scale", float)])[0]),
        (lambda x, scale: normal(x) * numba.literally(scale), 1),
    ],
)
def test_arguments_that_only_python_can_pass(function, argument):
    assert_same(start(numba.njit(function), args=(argument,)).sample(10), start().sample(10))


@pytest.mark.parametrize("function", [first_of, numba.njit("f8(f8[:], f8[:])")(shifted.py_func)])
@pytest.mark.parametrize(
    ("dtype", "argument", "cause"),
    [
        (float, {0: 0.0}, "a dict as an argument"),
        (float, (np.ma.zeros(3),), "a tuple that holds a MaskedArray"),
        (np.longdouble, np.zeros(3), "long double. Start from float64"),
    ],
)
def test_what_numba_cannot_take_is_named(function, dtype, argument, cause):
    initial, args = cloud().astype(dtype), (argument,)
    for run in (
        lambda: em.initialize(1, function, initial, args),
        lambda: em.initialize(1, function, initial, args, logdensities=initial[:, 0]).step(),
        lambda: emcee.EnsembleSampler(*initial.shape, function, args=args).run_mcmc(initial, 1),
    ):
        with pytest.raises(TypeError, match=f"{cause}.*remove its decorator"):
            run()


def test_a_gradient_that_cannot_take_the_arguments_is_named():
    joint = ValueAndGradient(numba.njit(lambda gradient, x, data: data["level"]))
    with pytest.raises(TypeError, match="a dict as an argument"):
        as_differentiable(joint, ({"level": 0.0},), None, cloud())


def test_edits_to_an_argument_are_seen():
    centre = np.zeros(3)
    state = start(shifted, args=(centre,)).step()
    centre += 1
    seen = state.step().snapshot()
    assert seen.candidate_logdensities.tolist() == [normal(x - 1) for x in seen.candidates]


def test_a_compiled_function_that_returns_an_array_is_explained():
    with pytest.raises(TypeError, match="one real number"):
        start(numba.njit(lambda x: -x * x))
