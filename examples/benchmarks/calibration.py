"""How often `fit`'s stated Monte Carlo errors cover its true errors. Takes about three minutes.

Run `python examples/benchmarks/calibration.py`, or name some of: coverage funnel.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from timing import run_sections

import ensemblemcmc as em

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.support import problems

SEEDS = 100
FUNNEL_SEEDS = {2: 40, 5: 10, 10: 5}  # by dimension
QUANTILES = 0.01, 0.05, 0.5, 0.95, 0.99
TARGETS = "one_parameter", "banana", "student", "two_modes", "edges", "scales"


def fit(problem, seed):
    logdensity, args, bounds, start, _ = problem
    return em.fit(logdensity, start, args, bounds, rng=seed, progress=False)


def truths(problem):
    """The mean, the standard deviation and `QUANTILES`, for each known marginal.

    The error of a standard deviation is defined only if the kurtosis is finite.
    """
    return np.array(
        [
            [
                known.mean(),
                known.std() if known.stats(moments="k") < np.inf else np.nan,
                *known.ppf(QUANTILES),
            ]
            for known in problem.marginals.values()
        ]
    )


def errors(result, problem, truth):
    """In units of the stated error."""
    summary, rows = result.summary(quantiles=QUANTILES), list(problem.marginals)
    values = np.array([summary.mean, summary.sd, *summary.quantiles.values()]).T
    stated = np.array([summary.mcse_mean, summary.mcse_sd, *summary.mcse_quantiles.values()]).T
    return np.abs(values[rows] - truth) / stated[rows]


def coverage():
    print(
        f"\nErrors within 1.96 MCSE (nominally 95%), over {SEEDS} seeds and each known marginal\n"
    )
    columns = ["Mean", "sd", *(f"{share:.0%}" for share in QUANTILES)]
    print(f"| Posterior | Converged | {' | '.join(columns)} | Largest error / MCSE |")
    print("|---" * (len(columns) + 3) + "|")
    for name in TARGETS:
        problem = getattr(problems, name)()
        truth, results = truths(problem), (fit(problem, seed) for seed in range(SEEDS))
        runs = [errors(result, problem, truth) for result in results if result.converged]
        columns = np.concatenate(runs).T
        rates = ("-" if np.isnan(c).any() else f"{np.mean(c < 1.96):.0%}" for c in columns)
        print(f"| {name} | {len(runs)} | {' | '.join(rates)} | {np.nanmax(runs):.1f} |", flush=True)


def funnel():
    print(
        "\nNeal's funnel: errors in the mean, sd and quantiles of the log variance, if converged\n"
    )
    print("| dim | Converged | Within 1.96 MCSE | Largest error / MCSE | Median evaluations |")
    print("|---" * 5 + "|")
    for dim, seeds in FUNNEL_SEEDS.items():
        problem, runs, evaluations = problems.funnel(dim), [], []
        for seed in range(seeds):
            evaluations.append((result := fit(problem, seed)).evaluations)
            if result.converged:
                runs.append(errors(result, problem, truths(problem)))
        found = f"{np.mean(np.less(runs, 1.96)):.0%} | {np.max(runs):.1f}" if runs else "- | -"
        cost = np.median(evaluations)
        print(f"| {dim} | {len(runs)} of {seeds} | {found} | {cost:,.0f} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", em.ConvergenceWarning)
    run_sections(coverage, funnel)
