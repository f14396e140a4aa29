"""Each sampler at its defaults, set up for a problem. It yields `run(seed)` and `read(output)`.

Only `run` is timed. `read` gives the draws, of shape (draws, chains, dim), in free coordinates.
"""

import dataclasses
import functools
import os

import numba
import numpy as np

from ensemblemcmc import gradient

CHAINS, WARMUP, DRAWS = 4, 1000, 2000


def starts(problem, seed):
    return problem.start + np.random.default_rng(seed).uniform(-1, 1, (CHAINS, len(problem.start)))


def ours(problem, logdensity=None):
    positive = list(problem.positive)
    sample = functools.partial(
        gradient.sample, logdensity or problem.logdensity, warmup=WARMUP, draws=DRAWS
    )

    def run(seed):
        initial = starts(problem, seed)
        initial[:, positive] = np.exp(initial[:, positive])
        return sample(initial, problem.args, bounds=problem.bounds, rng=seed)

    def read(result):
        free = result.positions.copy()
        free[..., positive] = np.log(free[..., positive])
        return free

    return run, read


def ours_by_hand(problem):
    return ours(problem, gradient.ValueAndGradient(_jitted(problem.by_hand)))


def nutpie_on_pymc(problem):
    return _nutpie(*_compiled_model(problem))


def nutpie_low_rank(problem):
    compiled, names = _compiled_model(problem)
    return _nutpie(compiled, names, low_rank_modified_mass_matrix=True)


def nutpie_by_hand(problem):
    """A PyMC model of the right size, whose C function is swapped for the hand-written one."""
    function, args, dim = _jitted(problem.by_hand), problem.args, len(problem.start)
    doubles = numba.types.CPointer(numba.float64)

    @numba.cfunc(numba.int64(numba.uint64, doubles, doubles, doubles, numba.types.voidptr))
    def logp(_, position, slopes, value, __):
        zeroed = numba.carray(slopes, dim)
        zeroed[:] = 0
        value[0] = function(zeroed, numba.carray(position, dim), *args)
        return 0 if np.isfinite(value[0]) else 4

    blank = dataclasses.replace(problem, model=lambda pm, *_: pm.Normal("x", shape=dim))
    compiled, names = _compiled_model(blank)
    return _nutpie(dataclasses.replace(compiled, compiled_logp_func=logp), names)


def numpyro_nuts(problem):
    jax, logdensity = _in_jax(problem)
    from numpyro.infer import NUTS

    def chain(key, start):
        kernel = NUTS(potential_fn=lambda x: -logdensity(x))

        def step(state, _):
            state = kernel.sample(state, (), {})
            return state, state.z

        state = kernel.init(key, WARMUP, start, (), {})
        return jax.lax.scan(step, state, length=WARMUP + DRAWS)[1][WARMUP:]

    return _chain_by_chain(jax, chain, problem)


def blackjax_nuts(problem):
    jax, logdensity = _in_jax(problem)
    import blackjax
    from blackjax.adaptation.base import get_filter_adapt_info_fn

    def chain(key, start):
        first, second = jax.random.split(key)
        warmup = blackjax.window_adaptation(
            blackjax.nuts, logdensity, adaptation_info_fn=get_filter_adapt_info_fn()
        )
        (state, parameters), _ = warmup.run(first, start, WARMUP)

        def step(state, key):
            state, _ = blackjax.nuts(logdensity, **parameters).step(key, state)
            return state, state.position

        return jax.lax.scan(step, state, jax.random.split(second, DRAWS))[1]

    return _chain_by_chain(jax, chain, problem)


_jitted = functools.cache(numba.njit)


@functools.cache
def _compiled_model(problem):
    import nutpie
    import pymc

    with pymc.Model() as model:
        problem.model(pymc, *problem.args)
    return nutpie.compile_pymc_model(model), [variable.name for variable in model.value_vars]


def _nutpie(compiled, names, **options):
    import nutpie
    import pyarrow

    def run(seed):
        sizes = {"chains": CHAINS, "tune": WARMUP, "draws": DRAWS, "cores": 1}
        lean = {"progress_bar": False, "save_warmup": False, "return_raw_trace": True}
        return nutpie.sample(compiled, seed=seed, **sizes, **lean, **options)

    def column(batch, name):
        values = pyarrow.array(batch.column(name))[-DRAWS:]
        flat = values.flatten() if hasattr(values, "flatten") else values
        return flat.to_numpy().reshape(DRAWS, -1)

    def read(trace):
        batches = trace.get_arrow_trace()[0]
        return np.stack([np.hstack([column(each, name) for name in names]) for each in batches], 1)

    return run, read


def _in_jax(problem):
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    import jax

    jax.config.update("jax_enable_x64", True)
    positive = np.array(problem.positive, int)

    def logdensity(free):
        if not len(positive):
            return problem.logdensity(free, *problem.args, xp=jax.numpy)
        position = free.at[positive].set(jax.numpy.exp(free[positive]))
        return problem.logdensity(position, *problem.args, xp=jax.numpy) + free[positive].sum()

    return jax, logdensity


def _chain_by_chain(jax, chain, problem):
    """One compiled program holds a whole chain, which on a CPU is faster than vectorising them."""
    compiled = jax.jit(chain)

    def run(seed):
        keys = jax.random.split(jax.random.PRNGKey(seed), CHAINS)
        return jax.block_until_ready(list(map(compiled, keys, starts(problem, seed))))

    return run, lambda chains: np.stack(chains, axis=1)
