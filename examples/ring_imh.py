"""A ring of six Gaussians: NUTS stays in one, and a learned proposal jumps between them all.

The problem, table and figures are those of probjax's tutorial "Neural aids for MCMC". Run
`python examples/ring_imh.py [FOLDER]`. The figures need matplotlib, and go to the folder.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from ensemblemcmc import flows, gradient

MODES, RADIUS, WIDTH, DRAWS = 6, 6.0, 0.5, 4000
ANGLES = 2 * np.pi * np.arange(MODES) / MODES
MEANS = RADIUS * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
COLOURS = {"NUTS": "tab:orange", "IMH, 1 chain": "tab:purple", "IMH, 4 chains": "tab:blue"}


def ring(position):
    terms = -np.sum((position - MEANS) ** 2, axis=1) / (2 * WIDTH**2)
    top = np.max(terms)
    return top + np.log(np.sum(np.exp(terms - top)))


def occupancy(result):
    nearest = np.linalg.norm(result.samples[:, None] - MEANS, axis=2).argmin(axis=1)
    return np.bincount(nearest, minlength=MODES) / len(nearest)


def scatter(axes, title, points, colour):
    axes.plot(*MEANS.T, "o", ms=28, color="0.88")
    axes.plot(*points.T, ".", ms=1, color=colour)
    axes.set(xlim=(-9, 9), ylim=(-9, 9), aspect="equal", title=title)


def scatter_draws_and_flow(left, right, name):
    flow = flows.Flow.from_record(results[name].metadata["flow"])
    scatter(left, name, results[name].samples, COLOURS[name])
    scatter(right, "Its flow", flow.sample(DRAWS, rng=0), "tab:green")


def plot_one_chain():
    figure, (rates, local, *rest) = plt.subplots(1, 4, figsize=(17, 3.8), layout="constrained")
    # For comparison, a chain that trains its proposal online with no search for modes first.
    trainer = flows.Trainer(flows.FlowProposal(flows.spline_flow(2, scale=RADIUS)), rng=3)
    flows.FlowChains(ring, MEANS[:1], rng=3).learn(trainer, 4000, every=1)
    online = np.reshape(trainer.acceptances, (-1, 100)).mean(axis=1)
    rates.plot(100 * np.arange(0.5, 40), online, color="0.5", label="online, from a Gaussian")
    blocks = results["IMH, 1 chain"].metadata["acceptances"]
    rates.plot(800 * np.arange(0.5, 10), blocks, color="tab:purple", label="sample_imh")
    rates.set(xlabel="warm-up step", ylabel="acceptance rate", ylim=(0, 1))
    rates.legend(framealpha=1, loc="lower right")
    scatter(local, "NUTS", results["NUTS"].samples, COLOURS["NUTS"])
    scatter_draws_and_flow(*rest, "IMH, 1 chain")
    return figure


def plot_four_chains():
    figure, (*rest, bars) = plt.subplots(1, 3, figsize=(14, 3.8), layout="constrained")
    scatter_draws_and_flow(*rest, "IMH, 4 chains")
    for shift, (name, result) in zip((-0.27, 0, 0.27), results.items(), strict=True):
        bars.bar(np.arange(MODES) + shift, occupancy(result), 0.27, color=COLOURS[name], label=name)
    bars.axhline(1 / MODES, color="k", ls="--", lw=1, label="exact")
    bars.set(xlabel="mode", ylabel="share of the draws", title="Occupancy")
    bars.legend(frameon=False)
    return figure


results = {
    "NUTS": gradient.sample(ring, MEANS[:1], draws=DRAWS, rng=0),
    "IMH, 1 chain": flows.sample_imh(ring, MEANS[:1], scale=RADIUS, draws=DRAWS, rng=1),
    "IMH, 4 chains": flows.sample_imh(ring, MEANS[:4], scale=RADIUS, draws=DRAWS // 4, rng=2),
}
print(
    "| Sampler | Modes visited | Occupancy distance | Acceptance | Sampling evaluations "
    "| All evaluations |\n" + "|---" * 6 + "|"
)
for name, result in results.items():
    shares, statistics = occupancy(result), result.statistics
    print(
        f"| {name} | {np.sum(shares > 0.01)} | {abs(shares - 1 / MODES).sum() / 2:.3f} "
        f"| {statistics['acceptance_rate'].mean():.2f} "
        f"| {np.sum(statistics.get('n_steps', DRAWS)):,} | {result.evaluations:,} |"
    )

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)
for name, figure in ("one_chain", plot_one_chain()), ("four_chains", plot_four_chains()):
    figure.savefig(folder / f"ring_{name}.png")
    plt.close(figure)
