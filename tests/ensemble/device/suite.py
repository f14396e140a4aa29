"""The tests of the device sweep. They need a device, so `test_device.py` runs them apart.

On a GPU, run `tests/run-gpu`.
"""

import pickle
import re
import runpy
from pathlib import Path

import numba
import numpy as np
import pytest
from scipy import stats

import ensemblemcmc as em
from ensemblemcmc import kernels
from ensemblemcmc.ensemble.moves.kde import KDEMove
from ensemblemcmc.ensemble.moves.random_walk import RandomWalkMove
from ensemblemcmc.ensemble.moves.slice import SliceMove
from ensemblemcmc.ensemble.moves.walk import WalkMove
from ensemblemcmc.ensemble.records import History
from ensemblemcmc.executors import devices
from tests.support.ensembles import (
    MIXTURE,
    MOVES,
    assert_same,
    batched,
    cloud,
    name_of,
    normal,
    start,
)

CUDA = em.CUDAExecutor()
xp, to_host = CUDA.array_module, CUDA.to_host
IS_STAND_IN = not hasattr(xp, "__version__")
compiled_only = pytest.mark.skipif(xp is np, reason="the simulator runs Python")
# The simulator's threads compute NaN with NumPy's scalars, which warn.
pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in scalar:RuntimeWarning")


def on_device(target=normal, initial=None, **options):
    return start(target, initial, executor=CUDA, **options)


def fetched(record):
    return record._make(map(to_host, record))


def assert_close(device_record, host_record, tolerance=1e-9):
    """Every decision is the CPU's, and every number is the CPU's to rounding."""
    for name, a, b in zip(host_record._fields, fetched(device_record), host_record, strict=True):
        np.testing.assert_allclose(a, b, tolerance, tolerance, err_msg=name, strict=True)


def assert_states_close(device_state, host_state, tolerance=1e-9):
    assert_close(device_state.snapshot(), host_state.snapshot(), tolerance)
    ours, theirs = device_state.checkpoint(), host_state.checkpoint()
    assert_same(ours.tally, theirs.tally)
    np.testing.assert_array_equal(ours.walker_acceptances, theirs.walker_acceptances)


def through_the_host(scalar, calls=None):
    """A batch function for either side, which notes the positions that it is given."""

    def batch(values, positions, *args):
        points = np.array(to_host(positions))
        if calls is not None:
            calls.append(points)
        results = np.array([scalar(point, *map(to_host, args)) for point in points])
        values[:] = results if isinstance(values, np.ndarray) else xp.asarray(results)

    return em.BatchedLogDensity(scalar, batch)


@numba.njit
def fenced(x, fence):
    """Gives fence[1] beyond fence[0]."""
    return fence[1] if x[0] > fence[0] else normal(x)


@pytest.mark.parametrize("move", MOVES, ids=name_of)
@pytest.mark.parametrize(("dtype", "sweeps", "tolerance"), [("f8", 12, 1e-9), ("f4", 4, 2e-3)])
def test_every_move_follows_the_cpu(move, dtype, sweeps, tolerance):
    initial = cloud(19, dtype=dtype)
    options = {"move": move, "logdensities": np.array([normal(x) for x in initial], dtype)}
    device, host = on_device(normal, initial, **options), start(normal, initial, **options)
    assert_close(device.sample(sweeps), host.sample(sweeps), tolerance)
    assert_states_close(device, host, tolerance)


OTHER_KERNELS = [
    em.StudentMixtureMove([[0, 0, 0], [1, 1, 1]], [np.eye(3)] * 2, bounds=[(-20, 20)] * 3),
    WalkMove(),
    em.CrankNicolsonMove(np.zeros(3), np.eye(3)),
    KDEMove(),
    RandomWalkMove(0.3),
]


# Each takes seconds to compile, which the stand-in spends on two.
@pytest.mark.parametrize("move", OTHER_KERNELS[: 2 if IS_STAND_IN else None], ids=name_of)
def test_every_other_kernel_follows_the_cpu(move):
    assert_close(on_device(move=move).sample(3), start(move=move).sample(3))


@pytest.mark.parametrize(("walkers", "dim"), [(2, 1), (3, 1), (7, 2), (1000, 2)])
def test_any_size_with_threefry_and_scattered_ids(walkers, dim):
    from randomgen import ThreeFry

    ids = np.random.default_rng(1).permutation(walkers) * 2**50
    options = {"initial": cloud(walkers, dim), "rng": ThreeFry(3), "walker_ids": ids}
    assert_close(on_device(**options).sample(2), start(**options).sample(2))


def test_thinning_cycles_external_steps_and_synchronizing():
    move = em.MoveMixture([em.StretchMove(), em.DESnookerMove(), em.DEMove()], [2, 0, 1], "cycle")
    device, host = on_device(move=move).step(3), start(move=move).step(3)
    assert_close(device.sample(4, thin=3), host.sample(4, thin=3))
    assert_close(device.sample(0), host.sample(0))
    assert_states_close(device.step(rng=5, proposal_index=2), host.step(rng=5, proposal_index=2))
    positions = cloud(seed=4)
    values = np.array([normal(x) for x in positions])
    device.synchronize(xp.asarray(positions), xp.asarray(values))
    assert_states_close(device, host.synchronize(positions, values))
    assert_states_close(device.step(2), host.step(2))


def test_a_run_is_the_same_in_any_pieces_and_from_a_checkpoint(tmp_path):
    whole = on_device(normal, xp.asarray(cloud()), move=MIXTURE).step(9)
    state = on_device(move=MIXTURE).step(1).step(3)
    state.save(tmp_path / "state.h5")
    copies = (
        em.load(tmp_path / "state.h5", normal, executor=CUDA),
        pickle.loads(pickle.dumps(state)),
    )
    for resumed in state, *copies:
        assert_same(fetched(resumed.step(5).snapshot()), fetched(whole.snapshot()))
    assert_states_close(whole, em.load(tmp_path / "state.h5", normal).step(5))


def test_a_history_on_the_host_is_filled_too():
    history = History(np.empty((3, 16, 3)), np.empty((3, 16)))
    on_device().advance(6, history, thin=2)
    np.testing.assert_allclose(history.positions, start().sample(3, thin=2).positions, 1e-9)


@pytest.mark.parametrize("wrap", [lambda f: f, through_the_host], ids=["numba", "batch"])
def test_arguments_are_uploaded_and_edits_are_seen(wrap):
    def run(starter):
        fence = np.array([5.0, -np.inf])
        state = starter(wrap(fenced), args=(fence,)).step(2)
        fence[0] = 0.0
        return state.sample(4)

    assert_close(run(on_device), run(start))


@pytest.mark.parametrize("switch", [np.True_, 1j])
def test_arguments_of_every_kind(switch):
    @numba.njit
    def target(x, table, nothing, settings):
        (count, weight), is_on, scale = settings
        return (
            normal(x) * (scale[()] * weight)
            + (is_on != 0) * count * table[1, 2] * x[0]
            + len(nothing)
        )

    table = np.arange(24.0).reshape(3, 8)[:, ::2] / 20
    args = table, np.empty(0), ((2, np.float32(0.5)), switch, np.array(2.0))
    assert_close(on_device(target, args=args).sample(3), start(target, args=args).sample(3))


def test_each_compilation_of_a_function_keeps_its_own_constants():
    def shifted(x):
        return normal(x) + slope * x[0]

    for slope in 0.0, 1.0:  # noqa: B007
        target = numba.njit(shifted)
        assert_close(on_device(target).sample(2), start(target).sample(2))


@kernels.jitable
def _find_spread(parameters, complement, lane, lanes):
    spreads = parameters[0]
    for i in range(lane, len(spreads), lanes):
        spreads[i] = 0.0
        for k in range(complement.size):
            spreads[i] += abs(complement.positions[kernels.member(complement, k), i])


@kernels.jitable
def _propose_walk(parameters, walker, complement):
    spreads, settings = parameters
    if walker.position[0] > settings[1]:
        raise ValueError
    if kernels.uniform(walker.random, 0) < settings[0]:
        return kernels.DEGENERATE
    for i in range(len(spreads)):
        step = spreads[i] / complement.size * kernels.normal(walker.random, i + 1)
        walker.candidate[i] = walker.position[i] + step
    return 0.0


class Walk(kernels.KernelMove):
    """Gives up this share of its proposals, and raises beyond the limit."""

    groups = 3

    def __init__(self, share, limit=np.inf):
        self.settings = np.array([share, limit])

    def kernel(self, layout):
        parameters = layout.xp.zeros(layout.dim), self.settings
        return kernels.Kernel(_propose_walk, parameters, (_find_spread,))


@pytest.mark.parametrize("share", [0.0, 0.4, 1.0])
def test_a_users_move_and_the_batch_contract(share):
    device_calls, host_calls = [], []
    device = on_device(through_the_host(normal, device_calls), move=Walk(share)).step(4)
    host = start(through_the_host(normal, host_calls), move=Walk(share)).step(4)
    assert_states_close(device, host)
    assert_states_close(on_device(move=Walk(share)).step(4), host)
    for ours, theirs in zip(device_calls, host_calls, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-9, 1e-9, strict=True)


@pytest.mark.parametrize("wrap", [lambda f: f, through_the_host], ids=["numba", "batch"])
@pytest.mark.parametrize(("limit", "fault"), [(2.0, np.nan), (3.2, np.inf), (4.0, np.nan)])
def test_an_invalid_density_stops_the_queue_where_the_cpu_stops(wrap, limit, fault):
    fence = np.array([limit, fault])
    device, host = states = [starter(wrap(fenced), args=(fence,)) for starter in (on_device, start)]
    device._driver._queue_length = 40
    messages = []
    for state in states:
        with pytest.raises(ValueError, match="log density is") as caught:
            state.sample(1000)
        messages.append(str(caught.value).partition("at position")[0])
        with pytest.raises(em.FailedStateError):
            state.step()
    assert messages[0] == messages[1]
    assert_close(device.recover(), host.recover(), 1e-6)
    assert_states_close(device, host, 1e-6)
    fence[1] = -np.inf
    assert_close(device.sample(3), host.sample(3), 1e-6)


def test_an_unwritten_batch_entry_is_noticed():
    with pytest.raises(ValueError, match="must write every entry"):
        on_device(em.BatchedLogDensity(normal, lambda values, positions: None)).step()


@pytest.mark.parametrize("fail_at", [3, 4])
def test_an_exception_of_the_batch_function_is_recoverable(fail_at):
    def run(starter):
        calls = []

        def scalar(x):
            if len(calls) == fail_at + 1:
                raise ArithmeticError
            return normal(x)

        state = starter(through_the_host(scalar, calls))
        with pytest.raises(ArithmeticError):
            state.sample(10)
        return state.recover(), state.sample(2)

    for device, host in zip(run(on_device), run(start), strict=True):
        assert_close(device, host)


def test_ctrl_c_after_any_launch_leaves_whole_sweeps(monkeypatch):
    kind, countdown = type(CUDA.current_device()), [0]
    real_compile = kind.compile

    def compile(*arguments):
        launch = real_compile(*arguments)

        def interrupted(*arguments):
            launch(*arguments)
            countdown[0] -= 1
            if countdown[0] == 0:
                raise KeyboardInterrupt

        return interrupted

    monkeypatch.setattr(kind, "compile", compile)
    device, host = on_device(), start()
    for launches in range(1, 20):
        device._driver._queue_length, countdown[0] = 4, launches
        with pytest.raises(KeyboardInterrupt):
            device.sample(4)
        assert_close(device.recover(), host.sample(launches // 9))
        assert_states_close(device, host)


@compiled_only
def test_exceptions_on_the_device_are_not_lost():
    @numba.njit
    def raising(x):
        if x[0] > 2.5:
            raise ArithmeticError
        return normal(x)

    with pytest.raises(ValueError, match="exception in the log density shows as NaN"):
        on_device(raising).step(1000)
    move = Walk(0.0, limit=2.0)
    device = on_device(move=move)
    with pytest.raises(RuntimeError, match=r"Walk.*raised an exception"):
        device.step(1000)
    device.recover()
    move.settings[1] = np.inf
    assert_states_close(device.step(2), start(move=move).step(device.sweep_count))


def test_sweeps_bring_only_counts_to_the_host(monkeypatch):
    state, fetches = on_device(move=MIXTURE), []
    kind = type(CUDA.current_device())
    real = kind.to_host

    def counted(device, values):
        if isinstance(values, xp.ndarray):
            fetches.append(values.dtype)
        return real(device, values)

    monkeypatch.setattr(kind, "to_host", counted)
    state._driver._queue_length = 20
    draws = state.sample(20)
    assert fetches == [np.int64] * 3
    assert all(isinstance(array, xp.ndarray) for array in (*draws[:3], *state.snapshot()[:6]))


@compiled_only
def test_the_callers_stream_is_used():
    state = on_device().step(2)
    with xp.cuda.Stream(non_blocking=True):
        draws = state.sample(3)
    assert_close(draws, start().step(2).sample(3))


@compiled_only
@pytest.mark.parametrize("move", [MIXTURE] if IS_STAND_IN else MOVES, ids=name_of)
def test_a_large_ensemble_reaches_the_target_from_a_wrong_start(move):
    """Independent of the CPU. Races between threads would show here, and in the next test."""
    walkers = 2000
    state = on_device(normal, 1.5 * cloud(walkers) + 0.5, move=move).step(100)
    squared_radii = -2 * to_host(state.current_state().logdensities)
    assert stats.kstest(squared_radii, stats.chi2(3).cdf).pvalue > 1e-4
    assert np.abs(to_host(state.current_state().positions).mean(axis=0)).max() < 4.5 / walkers**0.5


@compiled_only
def test_more_walkers_than_threads_follow_the_cpu():
    walkers = 50_001 if IS_STAND_IN else 2 * devices._MOST_BLOCKS * devices._LARGEST_BLOCK + 1001
    initial = cloud(walkers, 1)
    options = {"initial": initial, "logdensities": -(initial[:, 0] ** 2) / 2}
    assert_states_close(on_device(**options).step(), start(**options).step())


class InPython(em.Move):
    def propose(self, rng, position, complement):
        return position, 0.0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"move": InPython()}, "InPython cannot run on a GPU"),
        ({"move": SliceMove()}, "SliceMove cannot run on a GPU"),
        ({"target": lambda x: 0.0}, "Decorate it with numba.njit"),
        ({"target": batched(lambda x: 0.0), "initial": cloud(dtype="g")}, "no long double"),
        ({"target": numba.njit(lambda x, name: 0.0), "args": ("disc",)}, "not 'disc'"),
    ],
)
def test_what_cannot_run_is_refused_at_the_start(options, message):
    with pytest.raises(TypeError, match=message):
        on_device(**options)


@compiled_only
def test_a_density_that_does_not_compile_is_named():
    @numba.njit
    def allocating(x):
        return -np.sum((x - 1) ** 2)

    with pytest.raises(TypeError, match="allocating does not compile for a GPU"):
        on_device(allocating)


def test_scratch_space_that_threads_would_race_for_is_refused():
    @numba.njit
    def scribbling(x, scratch):
        scratch[0] = x[0]
        return -(scratch[0] ** 2)

    with pytest.raises((TypeError, ValueError), match=r"(?i)read-?only"):
        on_device(scribbling, args=(np.zeros(1),)).step()


def test_a_history_beyond_the_devices_memory_is_refused():
    with pytest.raises(MemoryError, match="Keep fewer"):
        on_device().sample(10**12)


@pytest.mark.skipif(IS_STAND_IN, reason="the stand-in has no arithmetic")
def test_the_examples_of_the_manual(tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "gpu.md").read_text()
    script = tmp_path / "page.py"
    script.write_text("".join(re.findall(r"^```py\n(.*?)^```", page, re.MULTILINE | re.DOTALL)))
    names = runpy.run_path(str(script))
    host = em.initialize(1, names["logdensity"], names["initial"], names["data"])
    assert_close(names["draws"], host.sample(5))
