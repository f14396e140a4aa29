"""Where chains run changes no bit, and advancing them all at once changes only rounding."""

import multiprocessing
import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import ensemblemcmc as em
from ensemblemcmc import gradient
from ensemblemcmc.executors.base import Executor
from tests.gradient.models import (
    BATCHED_SKEWED,
    SKEWED,
    assert_same_draws,
    python_normal,
    python_slope,
)

FIXED_LENGTH = [
    gradient.HMC(steps=3),
    gradient.MALA(),
    gradient.MMALA(metric=np.eye(3) + 0.5),
    gradient.UnderdampedLangevin(),
    gradient.RandomWalk(),
]
SHORT = {"warmup": 60, "draws": 30}


def name_of(value):
    return type(value).__name__


def assert_same_everywhere(run):
    serial = run(executor=em.SerialExecutor())
    with multiprocessing.get_context("fork").Pool(2) as pool:
        for executor in em.PoolExecutor(pool), em.ThreadedExecutor(3):
            result = run(executor=executor)
            assert_same_draws(result, serial)
            assert result.evaluations == serial.evaluations


@pytest.mark.parametrize("kernel", [gradient.NUTS(), *FIXED_LENGTH], ids=name_of)
def test_every_kernel_gives_the_same_bits(kernel):
    assert_same_everywhere(lambda **where: SKEWED.sample(kernel=kernel, **SHORT, **where))


@pytest.mark.parametrize("way", [python_slope, "traced", "differences"])
def test_every_gradient_gives_the_same_bits(way):
    options = {"gradient": way, "rng": 1, **SHORT}
    assert_same_everywhere(
        lambda **where: gradient.sample(python_normal, np.eye(3), **options, **where)
    )


def test_an_error_in_a_worker_arrives_as_itself():
    def density(x):
        return {True: python_normal(x)}[bool(x[0] < 1.5)]

    with multiprocessing.get_context("fork").Pool(2) as pool:
        for executor in em.PoolExecutor(pool), em.ThreadedExecutor(2):
            with pytest.raises(KeyError):
                gradient.sample(density, np.eye(2), gradient=python_slope, rng=1, executor=executor)


@pytest.mark.parametrize("shift", [1.0, np.array([0.0, 1.0])], ids=["anywhere", "after the start"])
def test_workers_with_stale_data_in_a_module_are_caught(shift, monkeypatch):
    stale = ModuleType("stale")
    monkeypatch.setitem(sys.modules, "stale", stale)
    stale.slope = np.zeros(2)

    def density(x):
        return vars(stale)["slope"] @ x - x @ x

    with multiprocessing.get_context("fork").Pool(1) as pool:
        stale.slope = stale.slope + shift
        options = {"kernel": gradient.RandomWalk(), "executor": em.PoolExecutor(pool)}
        with pytest.raises(RuntimeError, match="own copies of imported modules"):
            gradient.sample(density, [[1.0, 0.0]], rng=1, **options)


@pytest.mark.parametrize("kernel", [gradient.NUTS(), *FIXED_LENGTH], ids=name_of)
def test_a_batched_target_follows_the_same_path(kernel):
    def run(case):
        chains = case.chains()
        chains.preconditioner = gradient.Dense.from_covariance((np.eye(3) + 0.5) / 4)
        return chains.sample(gradient.warm_up(chains, kernel, 6), 10, thin=2)

    one_by_one, at_once = run(SKEWED), run(BATCHED_SKEWED)
    np.testing.assert_allclose(at_once.positions, one_by_one.positions, rtol=1e-6)
    np.testing.assert_allclose(at_once.logdensities, one_by_one.logdensities, rtol=1e-6)


def test_a_batch_holds_every_chain():
    sizes = []

    def batch(values, x):
        sizes.append(len(x))
        values[:] = -0.5 * np.sum(x**2, axis=1)

    chains = gradient.Chains(em.BatchedLogDensity(python_normal, batch), np.ones((7, 2)), rng=1)
    chains.step(gradient.RandomWalk(step_size=1.0), 5)
    assert sizes == [7] * 6
    assert chains.evaluations == 7 * 7


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    """Like CuPy's arrays, it serves NumPy's functions but never mixes with NumPy's arrays."""

    def __init__(self, host):
        self.host = host

    def __array__(self, *args, **options):
        raise TypeError("implicit conversion to a NumPy array is not allowed")

    def __bool__(self):
        raise TypeError("this would wait for the device")

    def __array_ufunc__(self, ufunc, method, *args, **options):
        return on_device(getattr(ufunc, method))(*args, **options)

    def __array_function__(self, function, types, args, options):
        return (
            DEVICE.asarray(*args)
            if function is np.asarray
            else on_device(function)(*args, **options)
        )

    def __getattr__(self, name):
        if name not in ("shape", "T", "sum"):
            raise AttributeError(name)
        value = getattr(self.host, name)
        return on_device(value) if callable(value) else wrapped(value)

    def __len__(self):
        return len(self.host)

    def __getitem__(self, index):
        return wrapped(self.host[index])

    def __setitem__(self, index, values):
        self.host[index] = unwrapped(values)


def wrapped(value):
    return DeviceArray(value) if isinstance(value, np.ndarray) else value


def unwrapped(value):
    if isinstance(value, np.ndarray):
        raise TypeError("a NumPy array is not on the device")
    if isinstance(value, tuple | list):
        return type(value)(map(unwrapped, value))
    return value.host if isinstance(value, DeviceArray) else value


def on_device(function):
    def lifted(*args, **options):
        options = {name: unwrapped(value) for name, value in options.items()}
        return wrapped(function(*unwrapped(args), **options))

    return lifted


def send(values, **options):
    return DeviceArray(np.array(getattr(values, "host", values), **options))


DEVICE = SimpleNamespace(
    array=send, asarray=send, zeros=on_device(np.zeros), full=on_device(np.full)
)


class DeviceExecutor(Executor):
    array_module = DEVICE

    def to_host(self, values):
        return values.host.copy() if isinstance(values, DeviceArray) else values


@pytest.mark.parametrize("kernel", [gradient.NUTS(), *FIXED_LENGTH], ids=name_of)
@pytest.mark.parametrize("bounds", [None, (-4, 9)])
def test_arrays_stay_on_the_device(kernel, bounds):
    @gradient.BatchedValueAndGradient
    def density(x, precision):
        slopes = -(x @ precision)
        return (slopes * x).sum(axis=1) / 2, slopes

    def run(executor):
        options = {"bounds": bounds, "warmup": 30, "draws": 5, "rng": 1, "executor": executor}
        return gradient.sample(density, np.eye(3), (np.eye(3) + 3,), kernel, **options)

    assert_same_draws(run(DeviceExecutor()), run(em.SerialExecutor()))
