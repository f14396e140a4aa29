# ruff: noqa: NPY002 (emcee's interface rests on NumPy's global generator)
import copy
import itertools
import pickle
import resource
import signal
import time
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ensemblemcmc import emcee
from ensemblemcmc.diagnostics import StuckWalkerWarning
from ensemblemcmc.emcee.backends import Backend
from tests.emcee.support import assert_same_run, new_sampler, plain, run, with_blobs
from tests.support.ensembles import Counted, cloud, normal

FUNCTIONS = pytest.mark.parametrize("function", [plain, with_blobs])


def test_every_way_of_evaluating_gives_one_chain():
    expected = run(normal)
    with ThreadPoolExecutor(2) as pool:
        samplers = [
            run(lambda x: normal(x)),
            run(lambda x: (normal(x),)),
            run(lambda x: np.array([normal(x)])),
            run(lambda x, a, b=0: normal(x) * a + b, args=[1.0], kwargs={"b": 0.0}),
            run(lambda xs: [normal(x) for x in xs], vectorize=True),
            run(lambda xs: np.array([[normal(x)] for x in xs]), vectorize=True),
            run(lambda p: normal(np.array([*p.values()])), parameter_names=("a", "b", "c")),
            run(lambda p: normal(np.append(p["v"], p["c"])), parameter_names={"v": [0, 1], "c": 2}),
            run(normal, pool=pool),
        ]
    for sampler in samplers:
        assert_same_run(sampler, expected)


@FUNCTIONS
@given(calls=st.lists(st.tuples(st.integers(1, 6), st.booleans()), min_size=1, max_size=4))
def test_a_run_does_not_depend_on_how_it_is_cut(function, calls):
    sampler, start = new_sampler(function), cloud()
    for steps, as_generator in calls:
        if as_generator:
            list(itertools.islice(sampler.sample(start, iterations=100, thin_by=2), steps))
        else:
            sampler.run_mcmc(start, steps, thin_by=2)
        start = None
    assert_same_run(sampler, run(function, sum(steps for steps, _ in calls), thin_by=2))


def test_pauses_of_the_engine_leave_no_trace():
    def slow(x, calls=itertools.count()):  # noqa: B008
        time.sleep(0.11 * (next(calls) in (40, 200)))
        return plain(x)

    assert_same_run(run(slow, 5, thin_by=3), run(plain, 5, thin_by=3))


@pytest.mark.parametrize("dtype", [int, np.float32, object])
def test_any_start_is_sampled_in_float64(dtype):
    start = np.random.default_rng(0).integers(0, 20, (16, 2)).astype(dtype)
    sampler = run(lambda x: normal(x - 10), 600, start)
    chain = sampler.get_chain(discard=200)
    assert chain.mean() == pytest.approx(10, abs=0.3)
    assert (chain != chain.astype(np.float32)).all()
    assert_same_run(run(start=list(cloud())), run(start=cloud().tolist()))


def test_a_walker_in_a_negligible_mode_is_named():
    def two_modes(x):
        return max(plain(x), plain((x - 30) / 0.1) - 40)

    start = cloud(32, 2)
    start[7] = 30
    with pytest.warns(StuckWalkerWarning, match="Walker 7 "):
        assert run(two_modes, 300, start).get_chain().shape == (300, 32, 2)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        run(two_modes, 300, cloud(32, 2))


def test_an_improper_posterior_is_reported():
    with pytest.warns(StuckWalkerWarning, match="off to infinity"):
        run(lambda x: 0.0, 300, 1e298 * cloud())


def test_starts_outside_the_support_are_named_and_inf_is_refused():
    start = cloud()
    start[[2, 5], 0] = 99
    with pytest.warns(StuckWalkerWarning, match="Walkers 2 and 5 started where"):
        run(lambda x: plain(x) if x[0] < 50 else -np.inf, 1, start)
    with pytest.raises(ValueError, match=r"inf at position \[99"):
        run(lambda x: plain(x) if x[0] < 50 else np.inf, 1, start)
    with pytest.raises(ValueError, match=r"\+inf for walker"):
        run(Counted(50, np.inf))


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), ZeroDivisionError("mine"), np.nan])
@pytest.mark.parametrize("blobs", [False, True])
@pytest.mark.parametrize("thin_by", [1, 4])
def test_a_failed_run_keeps_its_steps_and_resumes_exactly(fault, blobs, thin_by):
    def function(inner):
        return (lambda x: (inner(x), x[0])) if blobs else inner

    target = Counted(16 * 11 + 5, fault)
    sampler = new_sampler(function(target))
    with pytest.raises(type(fault) if isinstance(fault, BaseException) else ValueError) as caught:
        sampler.run_mcmc(cloud(), 12, thin_by=thin_by)
    assert sampler.iteration == 10 // thin_by
    if not isinstance(fault, KeyboardInterrupt):
        told = str(caught.value) + "".join(getattr(caught.value, "__notes__", []))
        assert f"{target.position[0]:.12f}"[:6] in told
    sampler.run_mcmc(None, 12 - sampler.iteration, thin_by=thin_by)
    expected = run(function(Counted()), 12, thin_by=thin_by)
    np.testing.assert_array_equal(sampler.get_chain(), expected.get_chain())
    np.testing.assert_array_equal(sampler.get_blobs(), expected.get_blobs())


@pytest.mark.parametrize("function", [normal, with_blobs])
@pytest.mark.usefixtures("no_collections")
def test_ctrl_c_at_any_moment_neither_loses_nor_repeats_a_step(function):
    sampler, rng = run(function, 1), np.random.default_rng(0)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for _ in range(40):
            with pytest.raises(KeyboardInterrupt):  # noqa: PT012
                signal.setitimer(signal.ITIMER_VIRTUAL, rng.uniform(1e-4, 4e-3))
                for _ in range(10_000):
                    sampler.run_mcmc(None, 3)
                    list(sampler.sample(None, iterations=3))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert_same_run(sampler, run(function, sampler.iteration))


@pytest.mark.parametrize("options", [{}, {"vectorize": True}])
def test_nan_can_be_rejected_and_counted(options):
    def holed(value):
        def function(x):
            results = np.where(x[..., 0] > 2.5, value, -0.5 * (x**2).sum(axis=-1))
            seen.append(np.isnan(results).sum())
            return results

        return function

    seen = []
    sampler = run(holed(np.nan), 200, nan_policy="reject", **options)
    assert sampler.nan_count == sum(seen) > 0
    assert_same_run(sampler, run(holed(-np.inf), 200, **options))


def test_the_global_seed_fixes_the_chain_and_is_not_advanced():
    def chain(start):
        return run(start=start, seed=None).get_chain()

    np.random.seed(3)
    before = np.random.get_state()
    first, second, shifted = chain(cloud()), chain(cloud()), chain(2 * cloud())
    assert (np.random.get_state()[1] == before[1]).all()
    assert np.random.get_state()[2] == before[2]
    np.testing.assert_array_equal(first, second)
    np.random.seed(4)
    assert (chain(cloud()) != first).any()
    assert (shifted != first).any()


def test_samplers_built_back_to_back_have_their_own_streams():
    """On a flat target the stretch move is affine, so one stream would give one chain, scaled."""
    np.random.seed(3)
    first, second = (run(lambda x: 0.0, 3, k * cloud(), seed=None).get_chain() for k in (1, 2))
    assert not np.allclose(2 * first, second)


@pytest.mark.parametrize(
    "make",
    [
        int,
        np.random.RandomState,
        np.random.default_rng,
        lambda n: np.random.RandomState(np.random.PCG64(n)),
        lambda n: np.random.RandomState(n).get_state(),
        lambda n: np.random.RandomState(n).get_state(legacy=False),
    ],
)
def test_every_kind_of_seed_works_in_every_place(make):
    assigned, in_state = new_sampler(), new_sampler()
    assigned.random_state = make(5)
    assigned.run_mcmc(cloud(), 20)
    in_state.run_mcmc(emcee.State(cloud(), random_state=make(5)), 20)
    for sampler in assigned, in_state:
        assert_same_run(sampler, run(seed=make(5)))
    assert (assigned.get_chain() != run(seed=make(6)).get_chain()).any()


def test_the_private_generator_can_be_seeded_or_replaced():
    seeded, replaced = new_sampler(), new_sampler()
    seeded._random.seed(5)
    replaced._random = np.random.RandomState(5)
    for sampler in seeded, replaced:
        sampler.run_mcmc(cloud(), 20)
        assert_same_run(sampler, run(seed=np.random.RandomState(5)))
    with pytest.warns(RuntimeWarning, match="is ignored"):
        seeded.random_state = "seed"


def test_successive_states_seed_unrelated_twisters():
    def draws(state):
        generator = np.random.RandomState()
        generator.set_state(state.random_state)
        return generator.rand(2000)

    streams = [draws(state) for state in new_sampler().sample(cloud(), iterations=10)]
    assert np.abs(np.corrcoef(streams) - np.eye(10)).max() < 0.11
    assert np.abs(np.mean(streams, axis=1) - 0.5).max() < 0.035


@pytest.mark.parametrize("options", [{}, {"vectorize": True}, {"moves": "fixed"}])
def test_a_function_may_spoil_its_argument(options):
    def clean(x):
        return -0.5 * (x**2).sum(axis=-1)

    def spoiling(x):
        value = clean(x)
        x[...] = 7
        return value

    if "moves" in options:
        options = {"moves": emcee.moves.StretchMove(randomize_split=False)}
    assert_same_run(run(spoiling, **options), run(clean, **options))


@FUNCTIONS
def test_yielded_states_stay_as_they_were(function):
    sampler = new_sampler(function)
    states = list(sampler.sample(cloud(), iterations=5))
    np.testing.assert_array_equal([state.coords for state in states], sampler.get_chain())
    if function is with_blobs:
        np.testing.assert_array_equal([state.blobs for state in states], sampler.get_blobs())
    stored = sampler.get_chain().copy()
    states[-1].coords[:] = sampler.get_last_sample().coords[:] = 0
    np.testing.assert_array_equal(sampler.get_chain(), stored)


def test_edits_to_the_latest_state_carry_on():
    sampler = new_sampler()
    for state in sampler.sample(cloud(), iterations=2):
        state.coords[3], state.log_prob[3] = 50, 1e9
    assert (sampler.get_chain()[:, 3, 0] == 50).tolist() == [False, True]


def test_a_function_that_reads_the_sampler_sees_each_step():
    seen = []
    sampler = new_sampler(lambda x: seen.append(sampler.iteration) or plain(x))
    sampler.run_mcmc(cloud(), 5)
    assert seen[16::16] == [0, 1, 2, 3, 4]


def test_threads_says_that_it_does_nothing():
    with pytest.deprecated_call(), pytest.warns(RuntimeWarning, match="threads=4 does nothing"):
        new_sampler(threads=4)


def test_old_arguments_work():
    with pytest.deprecated_call():
        sampler = new_sampler(lambda x, k: with_blobs(k * x), postargs=[1])
        coords, log_prob, state, blobs = sampler.run_mcmc(cloud(), 8)
        sampler.run_mcmc(coords, 12, log_prob0=log_prob, rstate0=state, blobs0=blobs)
        assert sampler.flatchain.shape == (320, 3)
        assert sampler.flatlnprobability.shape == (320,)
        assert sampler.flatblobs.shape == (320, 2)
    assert_same_run(sampler, run(with_blobs))


@FUNCTIONS
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))])
def test_a_copy_continues_and_the_original_keeps_its_pool(function, duplicate):
    with ThreadPoolExecutor(1) as pool:
        sampler = run(function, 8, pool=pool)
        twin = duplicate(sampler)
        assert sampler.pool is pool
        assert twin.pool is None
        for each in sampler, twin:
            each.run_mcmc(None, 12)
            assert_same_run(each, run(function))


def test_resuming_skips_the_independence_check():
    def ridge(x):
        return -0.5 * (x[0] ** 2 + ((x[1] - x[0]) / 1e-10) ** 2)

    sampler = new_sampler(ridge, (16, 2))
    start = cloud(16, 2) @ [[1, 1], [0, 1e-10]]
    with pytest.raises(ValueError, match="large condition number"):
        sampler.run_mcmc(start, 1)
    state = sampler.run_mcmc(start, 5, skip_initial_state_check=True)
    sampler.run_mcmc(state, 5)
    sampler.reset()
    sampler.run_mcmc(None, 5)
    new_sampler(ridge, (16, 2), backend=sampler.backend).run_mcmc(None, 5)
    assert sampler.iteration == 10


def test_memory_grows_with_the_steps_taken():
    def resident():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

    sampler, before = run(normal, 2), resident()
    for _ in sampler.sample(None, iterations=10**12):
        if sampler.iteration == 100:
            break
    assert len(pickle.dumps(sampler.backend)) < 2 * sampler.get_chain().nbytes
    sampler.run_mcmc(None, 10**12, max_time=0)
    assert 100 < sampler.iteration == len(sampler.backend.chain)
    assert resident() - before < 2**30
    with pytest.raises(MemoryError, match="GiB"):
        sampler.run_mcmc(None, 10**12)


def test_the_chain_is_never_held_twice():
    sampler = run(normal, 2)
    sampler.reset()
    tracemalloc.start()
    try:
        sampler.run_mcmc(None, 20_000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.1 * (sampler.get_chain().nbytes + sampler.get_log_prob().nbytes)


@FUNCTIONS
def test_acceptance_counts_every_proposal(function):
    moves = np.diff(run(function, 30).get_chain(), axis=0, prepend=cloud()[None])
    expected = moves.any(axis=2).mean(axis=0)
    unstored = new_sampler(function)
    unstored.run_mcmc(cloud(), 10, thin_by=3, store=False)
    old = new_sampler(function)
    with pytest.deprecated_call():
        old.run_mcmc(cloud(), 30, thin=3)
    for sampler in run(function, 30), run(function, 10, thin_by=3), unstored, old:
        np.testing.assert_allclose(sampler.acceptance_fraction, expected, atol=1e-9)


def test_overrides_of_the_sampler_are_never_bypassed(monkeypatch):
    class Shifted(emcee.EnsembleSampler):
        def compute_log_prob(self, coords):
            return super().compute_log_prob(coords - 1)

    class Counting(emcee.EnsembleSampler):
        def sample(self, *args, **kwargs):
            for state in super().sample(*args, **kwargs):
                seen.append(self.iteration)
                yield state

    shifted, seen = Shifted(16, 3, normal, seed=1), []
    shifted.run_mcmc(cloud(), 20)
    assert_same_run(shifted, run(lambda x: normal(x - 1)))
    assert "compute_log_prob is overridden" in shifted.compilation
    counting = Counting(16, 3, plain, seed=1)
    counting.run_mcmc(cloud(), 8)
    counting.run_mcmc(None, 12)
    assert seen == list(range(1, 21))
    assert_same_run(counting, run())

    def save_step(self, state, accepted, original=Backend.save_step):
        seen.append(accepted.dtype)
        original(self, state, accepted)

    seen.clear()
    monkeypatch.setattr(Backend, "save_step", save_step)
    assert_same_run(run(), counting)
    assert seen == [bool] * 20


def test_a_backend_needs_no_base_class():
    class Listing:
        initialized = False

        def reset(self, nwalkers, ndim):
            self.states, self.iteration = [], 0

        def grow(self, ngrow, blobs):
            self.planned = ngrow

        def save_step(self, state, accepted):
            self.states.append(state.coords)
            self.iteration += 1

    backend = run(steps=10, thin_by=2, backend=Listing()).backend
    assert backend.planned == 10
    np.testing.assert_array_equal(backend.states, run().get_chain(thin=2))


def test_a_backend_takes_arrays_that_a_library_assigns():
    done, sampler = run(steps=8), new_sampler()
    sampler.backend.grow(8, None)
    for name in "chain", "log_prob", "accepted", "iteration":
        setattr(sampler.backend, name, copy.copy(getattr(done.backend, name)))
    sampler.run_mcmc(done.get_last_sample(), 12)
    assert_same_run(sampler, run())


def test_a_float32_backend_only_rounds_what_is_stored():
    chain = run(backend=Backend(np.float32)).get_chain()
    np.testing.assert_array_equal(chain, run().get_chain().astype(np.float32), strict=True)


def test_progress_counts_proposals(capsys):
    new_sampler().run_mcmc(cloud(), 7, thin_by=3, progress=True, progress_kwargs={"desc": "fit"})
    assert "fit: 100%" in (shown := capsys.readouterr().err)
    assert "21/21" in shown


@pytest.mark.parametrize(
    ("act", "error", "message"),
    [
        (lambda: new_sampler().run_mcmc(None, 1), ValueError, "hold no steps"),
        (lambda: new_sampler().run_mcmc(cloud().T, 1), ValueError, r"shape \(3, 16\)"),
        (lambda: new_sampler().get_chain(), AttributeError, "no steps yet"),
        (lambda: run(start=cloud() * [1, 0, 1]), ValueError, r"agree in parameters \[1\]"),
        (lambda: run(start=cloud() * [1, np.nan, 1]), ValueError, "must be finite"),
        (lambda: run(steps=-1), ValueError, "at least 0"),
        (lambda: run(lambda x: None), TypeError, "one real number"),
        (lambda: run(lambda x: x.sum(), vectorize=True), ValueError, "each of the 16 rows"),
        (lambda: run(nan_policy="skip"), ValueError, "nan_policy"),
        (lambda: run(parameter_names="abc"), AssertionError, "list or a dict"),
        (lambda: run(with_blobs, compile=True), ValueError, "returns blobs"),
        (lambda: run(pool=4), TypeError, "map method"),
        (lambda: run(start=cloud(8), backend=run().backend), ValueError, "holds a chain"),
        (lambda: run().get_chain(thin=0), ValueError, "thin must be at least 1"),
    ],
)
def test_bad_input_is_explained(act, error, message):
    with pytest.raises(error, match=message):
        act()
