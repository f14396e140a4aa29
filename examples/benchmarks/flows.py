"""NeuTra beside the same method in JAX, and the learned proposal on a ring. Takes a few minutes.

Run `python examples/benchmarks/flows.py`, or name some of: neutra start ring fit. Cells hold the
median of 10 seeds, and the worst in brackets. Needs JAX, Optax and BlackJAX.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from unittest.mock import patch

import numpy as np
from timing import median_seconds, row, run_sections, seconds, table

SEEDS, DIM, CHAINS, DRAWS = range(10), 10, 4, 2000
FIT_STEPS, BATCH_SIZE = 3000, 64  # the peer's, as in probjax's tutorial


def funnel(z, xp=np):
    return -(z[0] ** 2) / 18 - xp.sum(z[1:] ** 2) * xp.exp(-z[0]) / 2 - (len(z) - 1) * z[0] / 2


def mixture(z, means, log_weights):
    terms = log_weights - 2 * np.sum((z - means) ** 2, axis=1)
    top = np.max(terms)
    return top + np.log(np.sum(np.exp(terms - top)))


def rings(z):
    return -50 * np.sum((np.sqrt(z[::2] ** 2 + z[1::2] ** 2) - 2) ** 2)


def bananas(z):
    return -np.sum(z[::2] ** 2) / 2 - 8 * np.sum((z[1::2] - z[::2] ** 2) ** 2)


def starts(seed):
    return np.random.default_rng(seed).normal(size=(CHAINS, DIM))


def our_neutra():
    """A function from a seed to the draws of v, the gradients spent and the divergences."""
    from ensemblemcmc import flows

    def run(seed):
        result = flows.sample_neutra(funnel, starts(seed), rng=seed)
        return result.positions[..., 0], result.evaluations, result.statistics["diverging"].sum()

    return run


def jax_neutra(width, double):
    """Likewise, as one compiled program: four couplings, sticking the landing, BlackJAX's NUTS."""
    import blackjax
    import jax
    import jax.numpy as jnp
    import optax

    jax.config.update("jax_enable_x64", double)
    half, optimizer = DIM // 2, optax.adam(1e-3)

    def new_network(key):
        shapes = pairwise([half, width, width, DIM])
        parts = zip(jax.random.split(key, 3), shapes, (1, 1, 0), strict=True)
        return [
            (size * jax.random.normal(key, shape) / shape[0] ** 0.5, jnp.zeros(shape[1]))
            for key, shape, size in parts
        ]

    def shift_and_log_scale(network, units):
        for weights, bias in network[:-1]:
            units = jax.nn.gelu(units @ weights + bias)
        shift, raw = jnp.split(units @ network[-1][0] + network[-1][1], 2)
        return shift, jnp.log(10) * jnp.tanh(raw / jnp.log(10))

    def forward(flow, z):
        log_det = 0.0
        for network in flow:
            shift, log_scale = shift_and_log_scale(network, z[:half])
            z = jnp.concatenate([z[:half], z[half:] * jnp.exp(log_scale) + shift])[::-1]
            log_det += log_scale.sum()
        return z, log_det

    def log_flow(flow, x):
        log_det = 0.0
        for network in flow[::-1]:
            x = x[::-1]
            shift, log_scale = shift_and_log_scale(network, x[:half])
            x = jnp.concatenate([x[:half], (x[half:] - shift) * jnp.exp(-log_scale)])
            log_det -= log_scale.sum()
        return log_det - x @ x / 2

    def loss(flow, latents):
        draws = jax.vmap(partial(forward, flow))(latents)[0]
        frozen = jax.lax.stop_gradient(flow)
        return jax.vmap(lambda x: log_flow(frozen, x) - funnel(x, jnp))(draws).mean()

    def descend(carried, key):
        flow, state = carried
        gradient = jax.grad(loss)(flow, jax.random.normal(key, (BATCH_SIZE, DIM)))
        updates, state = optimizer.update(gradient, state)
        return (optax.apply_updates(flow, updates), state), None

    def chain(flow, key):
        def pulled_back(z):
            x, log_det = forward(flow, z)
            return funnel(x, jnp) + log_det

        def step(state, key):
            state, info = blackjax.nuts(pulled_back, **settings).step(key, state)
            return state, (state.position, info.num_integration_steps, info.is_divergent)

        first, warm, rest = jax.random.split(key, 3)
        adaptation = blackjax.window_adaptation(blackjax.nuts, pulled_back)
        (state, settings), past = adaptation.run(warm, jax.random.normal(first, (DIM,)), 1000)
        latents, steps, diverging = jax.lax.scan(step, state, jax.random.split(rest, DRAWS))[1]
        v = jax.vmap(partial(forward, flow))(latents)[0][:, 0]
        return v, steps.sum() + past.info.num_integration_steps.sum(), diverging.sum()

    @jax.jit
    def program(key):
        first, fit, rest = jax.random.split(key, 3)
        flow = [new_network(key) for key in jax.random.split(first, 4)]
        keys = jax.random.split(fit, FIT_STEPS)
        flow = jax.lax.scan(descend, (flow, optimizer.init(flow)), keys)[0][0]
        return jax.lax.map(partial(chain, flow), jax.random.split(rest, CHAINS))

    def run(seed):
        v, steps, diverging = map(np.asarray, program(jax.random.key(seed)))
        return v.T.astype(float), steps.sum() + FIT_STEPS * BATCH_SIZE, diverging.sum()

    return run


NEUTRAS = {
    "ensemblemcmc": our_neutra,
    "JAX, 32 x 32, float32": partial(jax_neutra, 32, False),
    "JAX, 32 x 32, float64": partial(jax_neutra, 32, True),
    "JAX, 128 x 128, float32": partial(jax_neutra, 128, False),
}


def cell(values, worst, digits=0):
    return f"{np.median(values):,.{digits}f} ({worst(values):,.{digits}f})"


def neutra():
    from ensemblemcmc import diagnostics

    names = "var(v)", "Its error in SE", "ESS(v)", "Divergences", "ESS per 1,000 gradients"
    table("10-D funnel", *names, "ESS per CPU second")
    for name, make in NEUTRAS.items():
        run, rows = make(), []
        run(len(SEEDS))  # compiles
        for seed in SEEDS:
            started = time.process_time()
            v, gradients, divergences = run(seed)
            taken, v = time.process_time() - started, v[..., None]
            ess = diagnostics.ess_bulk(v, coupled=False)[0]
            error = abs(v.std() - 3) / diagnostics.mcse_sd(v, coupled=False)[0]
            rows.append((v.var(), error, ess, divergences, 1000 * ess / gradients, ess / taken))
        variances, errors, sizes, divergences, yields, speeds = zip(*rows, strict=True)
        row(
            name,
            cell(variances, partial(max, key=lambda variance: abs(variance - 9)), 2),
            cell(errors, max, 1),
            cell(sizes, min),
            cell(divergences, max),
            cell(yields, min, 1),
            cell(speeds, min),
        )


def start():
    def process(name, cache):
        command = [sys.executable, "-c", f"from flows import NEUTRAS; NEUTRAS[{name!r}]()(0)"]
        options = {"env": os.environ | {"NUMBA_CACHE_DIR": cache}, "cwd": Path(__file__).parent}
        return partial(subprocess.run, command, check=True, **options)

    table("The funnel from a new process", "Seconds")
    ours, peer, *_ = NEUTRAS
    with tempfile.TemporaryDirectory() as cache:
        row(f"{ours}, first run after installing", seconds(process(ours, cache)))
        row(f"{ours}, later runs", median_seconds(process(ours, cache), 3))
        row(peer, seconds(process(peer, cache)))


def ring():
    from ensemblemcmc import flows

    names = "Modes visited", "Occupancy distance", "Acceptance", "Evaluations", "CPU seconds"
    table("Ring of six, 4,000 draws", *names)
    angles, even, uneven = np.arange(6) * np.pi / 3, np.full(6, 1 / 6), 2.0 ** np.arange(6) / 63
    for name, chains, dim, weights in (
        ("1 chain", 1, 2, even),
        ("4 chains", 4, 2, even),
        ("1 chain, weights 1 to 32", 1, 2, uneven),
        ("4 chains, 5-D", 4, 5, even),
        ("4 chains, 10-D", 4, 10, even),
    ):
        means, rows = np.pad(6 * np.c_[np.cos(angles), np.sin(angles)], [(0, 0), (0, dim - 2)]), []
        args, draws = (means, np.log(weights)), 4000 // chains
        for seed in SEEDS:
            started = time.process_time()
            result = flows.sample_imh(mixture, means[:chains], args, 6, seed, draws=draws)
            taken = time.process_time() - started
            nearest = np.linalg.norm(result.samples[:, None] - means, axis=2).argmin(axis=1)
            shares = np.bincount(nearest, minlength=6) / len(nearest)
            found, distance = np.sum(shares > weights / 4), abs(shares - weights).sum() / 2
            acceptance = result.statistics["acceptance_rate"].mean()
            rows.append((found, distance, acceptance, result.evaluations, taken))
        columns = zip(*rows, strict=True)
        row(name, *map(cell, columns, (min, max, min, max, max), (0, 3, 2, 0, 2)))


def fit():
    import ensemblemcmc as em

    table("`em.fit`", "Evaluations", "Without flows", "CPU seconds", "Without flows", "Used a flow")
    for name, logdensity, dim in ("rings", rings, 4), ("bananas", bananas, 6):
        runs = {True: [], False: []}
        for seed, allowed in product(SEEDS, runs):
            started = time.process_time()
            with nullcontext() if allowed else patch("ensemblemcmc.fitting.flow.POOR_PROGRESS", 0):
                result = em.fit(logdensity, np.ones(dim), rng=seed, progress=False)
            taken = time.process_time() - started
            runs[allowed].append((result.evaluations, taken, "flow" in result.metadata["moves"]))
        (evaluations, times, used), without = (np.transpose(each) for each in runs.values())
        costs = (cell(each, max) for each in (evaluations, without[0]))
        clocks = (cell(each, max, 1) for each in (times, without[1]))
        row(f"{dim}-D {name}", *costs, *clocks, f"{used.sum():.0f} of {len(SEEDS)}")


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):  # so that idle threads add nothing to JAX's CPU time
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    run_sections(neutra, start, ring, fit)
