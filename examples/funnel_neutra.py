"""Neal's funnel in ten dimensions: plain NUTS misses its neck, and NeuTra does not.

The problem, table and figures are those of probjax's tutorial "Neural aids for MCMC". Run
`python examples/funnel_neutra.py [FOLDER]`. The figures need matplotlib, and go to the folder.
"""

import sys
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from ensemblemcmc import diagnostics, flows, gradient

DIM, CHAINS = 10, 4
COLOURS = {"flow alone": "tab:green", "NUTS": "tab:orange", "NeuTra": "tab:blue"}


def funnel(position):
    """v is normal with variance 9, and each x is normal with variance exp(v)."""
    v, x = position[0], position[1:]
    return -(v**2) / 18 - np.sum(x**2) * np.exp(-v) / 2 - len(x) * v / 2


def run(sampler):
    """Print a row of the table. The time is that of a second run, which compiles nothing."""
    initial = np.random.default_rng(0).normal(size=(CHAINS, DIM))
    for _ in range(2):
        started = time.process_time()
        result = SAMPLERS[sampler](funnel, initial, rng=1)
    seconds, v = time.process_time() - started, result.positions[..., :1]
    ess, rhat = (f(v, coupled=False)[0] for f in (diagnostics.ess_bulk, diagnostics.rhat))
    print(
        f"| {sampler} | {ess:,.0f} | {rhat:.3f} | {v.var():.2f} | {v.min():.1f} "
        f"| {result.statistics['diverging'].sum()} | {result.statistics['n_steps'].sum():,} "
        f"| {result.evaluations:,} | {1000 * ess / result.evaluations:.1f} | {ess / seconds:,.0f} |"
    )
    return result


def scatter(axes, name, positions):
    v, noise = np.random.default_rng(0).normal(0, [[3], [1]], (2, 20_000))
    axes.plot(noise * np.exp(v / 2), v, ".", ms=1, color="0.8")
    axes.plot(positions[..., 1], positions[..., 0], ".", ms=1, color=COLOURS[name])
    axes.set(xlim=(-25, 25), ylim=(-12, 10), xlabel="$x_1$", ylabel="$v$")
    axes.set_title(f"{name}, over exact draws")


def plot_nuts(positions):
    figure, (cloud, trace) = plt.subplots(
        1, 2, figsize=(11, 4), width_ratios=(2, 3), layout="constrained"
    )
    scatter(cloud, "NUTS", positions)
    trace.axhspan(-12, -4, color="0.9")
    trace.plot(positions[..., 0], lw=0.6)
    trace.set(ylim=(-12, 10), xlabel="draw", ylabel="$v$")
    trace.set_title("The neck (shaded) holds 9% of the mass")
    return figure


def plot_losses(losses):
    log_evidence = np.log(3) + DIM / 2 * np.log(2 * np.pi)
    figure, axes = plt.subplots(figsize=(6, 3), layout="constrained")
    axes.plot(losses + log_evidence, color="0.75", lw=0.5)
    blocks = (losses + log_evidence).reshape(-1, 25).mean(axis=1)
    axes.plot(25 * np.arange(len(blocks)) + 12, blocks, color=COLOURS["flow alone"])
    axes.set(xlabel="step of the variational fit", ylabel="KL$(q\\,\\|\\,p)$")
    axes.set_ylim(-0.5, 1.2 * blocks[0])
    return figure


def plot_comparison(draws):
    figure, (left, middle, right) = plt.subplots(1, 3, figsize=(15, 4), layout="constrained")
    scatter(left, "NUTS", draws["NUTS"])
    scatter(middle, "NeuTra", draws["NeuTra"])
    v = np.linspace(-12, 12, 241)
    right.plot(v, np.exp(-(v**2) / 18) / np.sqrt(18 * np.pi), "k", label="exact")
    for name, positions in draws.items():
        style = {"histtype": "step", "lw": 1.5, "color": COLOURS[name], "label": name}
        right.hist(positions[..., 0].ravel(), v[::5], density=True, **style)
    right.set(xlabel="$v$", ylabel="density", title="Marginal of $v$")
    right.legend(frameon=False)
    return figure


SAMPLERS = {"NUTS": gradient.sample, "NeuTra": flows.sample_neutra}

print(
    "| Sampler | ESS(v) | R-hat(v) | var(v) | min(v) | Divergences | Sampling gradients "
    "| All gradients | ESS per 1,000 | ESS/s |\n" + "|---" * 10 + "|"
)
nuts, neutra = map(run, SAMPLERS)
alone = flows.Flow.from_record(neutra.metadata["flow"]).sample(8000, rng=2)
print(f"\nThe true var(v) is 9. The flow alone gives {alone[:, 0].var():.2f}.")

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)
draws = {"flow alone": alone, "NUTS": nuts.positions, "NeuTra": neutra.positions}
for name, figure in {
    "nuts": plot_nuts(nuts.positions),
    "losses": plot_losses(neutra.metadata["losses"]),
    "neutra": plot_comparison(draws),
}.items():
    figure.savefig(folder / f"funnel_{name}.png")
    plt.close(figure)
