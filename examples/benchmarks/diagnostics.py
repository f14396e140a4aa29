"""Time the diagnostics beside ArviZ and emcee, and check their error bars on coupled walkers.

Run `python examples/benchmarks/diagnostics.py`, or name one of: speed calibration.
"""

import statistics
import warnings
from functools import partial

import emcee
import numba
import numpy as np
from timing import median_seconds, run_sections, whole_table

import ensemblemcmc as em
from ensemblemcmc import diagnostics

# (draws, walkers, dim), autocorrelation time
SIZES = {
    "small": ((1000, 4, 5), 3),
    "medium": ((5000, 32, 4), 40),
    "wide": ((400, 512, 3), 10),
    "large": ((30_000, 32, 2), 100),
}
REPLICATES = 400
FIFTH_PERCENTILE = statistics.NormalDist().inv_cdf(0.05)


def autoregression(rng, shape, autocorrelation_time):
    memory = (autocorrelation_time - 1) / (autocorrelation_time + 1)
    series = rng.standard_normal(shape)
    series[1:] *= np.sqrt(1 - memory**2)
    for draw in range(1, len(series)):
        series[draw] += memory * series[draw - 1]
    return series


def with_rejections(rng, positions):
    """Repeat half of the draws, as a Metropolis sampler does."""
    moved = rng.random(positions.shape[:2]) < 0.5
    last_move = np.maximum.accumulate(moved * np.arange(len(positions))[:, None])
    return np.take_along_axis(positions, last_move[..., None], axis=0)


def comparisons(positions):
    """For each statistic, our call and the peer's."""
    import arviz

    if hasattr(arviz, "Numba"):
        arviz.Numba.disable_numba()  # with it, ArviZ 0.23's MCSE of the sd fails on NumPy 2.4
    columns = np.ascontiguousarray(positions.T)  # ArviZ's quickest input, prepared off the clock

    def pair(ours, peer, **options):
        return (
            partial(ours, positions, coupled=False),
            lambda: np.ravel([peer(column, **options) for column in columns]),
        )

    mcse_quantile = partial(diagnostics.mcse_quantile, probability=0.05)
    return {
        "R-hat": pair(diagnostics.rhat, arviz.rhat),
        "bulk ESS": pair(diagnostics.ess_bulk, arviz.ess, method="bulk"),
        "tail ESS": pair(diagnostics.ess_tail, arviz.ess, method="tail", prob=(0.05, 0.95)),
        "MCSE of mean": pair(diagnostics.mcse_mean, arviz.mcse, method="mean"),
        "MCSE of sd": pair(diagnostics.mcse_sd, arviz.mcse, method="sd"),
        "MCSE of quantile": pair(mcse_quantile, arviz.mcse, method="quantile", prob=0.05),
        "time (emcee)": (
            partial(diagnostics.autocorrelation_time, positions),
            partial(emcee.autocorr.integrated_time, positions, tol=0),
        ),
    }


def whole_summary(positions):
    """The table that users ask for, with the gate, from a new result each time."""
    import arviz

    result = em.Result(positions, -0.5 * (positions**2).sum(axis=2), coupled=False, evaluations=0)
    data = result.to_arviz()
    return (
        lambda: result.replace(positions=positions).summary().mcse_mean,
        lambda: arviz.summary(data, round_to="none")["mcse_mean"].to_numpy(),
    )


def speed():
    rng = np.random.default_rng(0)
    rows, largest_difference = {}, 0.0
    for size in SIZES:
        shape, autocorrelation_time = SIZES[size]
        positions = with_rejections(rng, autoregression(rng, shape, autocorrelation_time))
        pairs = comparisons(positions) | {"summary": whole_summary(positions)}
        for label, (ours, peer) in pairs.items():
            largest_difference = max(largest_difference, np.abs(ours() / peer() - 1).max())
            mine, theirs = median_seconds(ours), median_seconds(peer)
            rows.setdefault(label, []).append(f"{1e3 * mine:.1f} ms, {theirs / mine:.1f}x")
    shapes = (" x ".join(map(str, shape)) for shape, _ in SIZES.values())
    whole_table(
        ("Draws x chains x dim", *shapes), *((name, *cells) for name, cells in rows.items())
    )
    print(f"\nLargest relative difference from the peer: {largest_difference:.0e}")


def shared_factor(rng, walkers, draws, share, shared_time=10):
    """Unit normal walkers that have `share` of their variance in common; a replicate a column."""
    own = autoregression(rng, (draws, walkers, REPLICATES), 10)
    common = autoregression(rng, (draws, 1, REPLICATES), shared_time)
    return np.sqrt(1 - share) * own + np.sqrt(share) * common


@numba.njit
def unit_normal(position):
    return -0.5 * (position**2).sum()


def ensemble_runs(rng, move, walkers, draws, dim=5):
    """Runs on a unit normal, started at stationarity; each parameter counts as a replicate."""
    starts = rng.standard_normal((REPLICATES // dim, walkers, dim))
    states = (em.initialize(seed, unit_normal, x, move=move) for seed, x in enumerate(starts))
    return np.concatenate([state.sample(draws).positions for state in states], axis=2)


def coverage(positions, coupled):
    """How often 1.96 standard errors cover the true mean, sd and 5% quantile."""
    pooled = positions.reshape(-1, positions.shape[2])
    errors = pooled.mean(0), pooled.std(0) - 1, np.quantile(pooled, 0.05, 0) - FIFTH_PERCENTILE
    claimed = (
        diagnostics.mcse_mean(positions, coupled=coupled),
        diagnostics.mcse_sd(positions, coupled=coupled),
        diagnostics.mcse_quantile(positions, 0.05, coupled=coupled),
    )
    covered = np.abs(errors) < 1.96 * np.array(claimed)
    return ", ".join(f"{share:.0%}" for share in covered.mean(axis=1))


def calibration():
    rng = np.random.default_rng(1)
    cases = {
        "200 walkers, 20 times each": partial(shared_factor, rng, 200, 200, 0),
        "16 walkers, 125 times each": partial(shared_factor, rng, 16, 1250, 0),
        "32 walkers, 5% shared": partial(shared_factor, rng, 32, 1500, 0.05),
        "32 walkers, 30% shared": partial(shared_factor, rng, 32, 1500, 0.3),
        "32 walkers, 2% shared, slow": partial(shared_factor, rng, 32, 1500, 0.02, 100),
        "Stretch, 12 walkers": partial(ensemble_runs, rng, em.StretchMove(), 12, 2000),
        "Stretch, 64 walkers": partial(ensemble_runs, rng, em.StretchMove(), 64, 1200),
        "DE, 32 walkers": partial(ensemble_runs, rng, em.DEMove(), 32, 600),
        "Gaussian, 64 walkers": partial(ensemble_runs, rng, em.GaussianReplacementMove(), 64, 300),
    }
    rows = []
    for label, simulate in cases.items():
        positions = simulate()
        rows.append((label, *(coverage(positions, coupled) for coupled in (True, False))))
    print("Coverage of 95% intervals for the mean, the sd and the 5% quantile\n")
    whole_table(("Walkers", "`coupled=True`", "`coupled=False`"), *rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    run_sections(speed, calibration)
