"""The CUDA executor beside the CPU. Needs a GPU.

Run `python examples/benchmarks/gpu.py`, or name some of: updates regression_speed.
"""

import numba
import numpy as np
from gaussians import gaussian
from timing import row, run_sections, seconds_per_sweep, table

import ensemblemcmc as em

DIM, ROWS = 10, 100_000
ENSEMBLES = (
    (em.StretchMove(), 2**10),
    (em.StretchMove(), 2**16),
    (em.StretchMove(), 2**20),
    (em.StretchMove(), 2**22),
    (em.DEMove(), 2**20),
    (em.DESnookerMove(), 2**20),
    (em.GaussianReplacementMove(), 2**14),
)
REGRESSION_WALKERS = 1024, 16_384
TIMING = {"duration": 0.3, "rounds": 3}  # `step` returns when the device has finished


@numba.njit(fastmath=True)
def regression(x, design, response):
    total = 0.0
    for k in range(len(response)):
        residual = response[k]
        for i in range(len(x)):
            residual -= design[k, i] * x[i]
        total -= residual * residual / 2
    return total


def regression_batch(values, positions, design, response):
    """For NumPy or CuPy. Taking the walkers in pieces bounds the memory."""
    for start in range(0, len(values), 1024):
        residuals = positions[start : start + 1024] @ design.T
        residuals -= response
        residuals *= residuals
        values[start : start + 1024] = residuals.sum(axis=1) / -2


def updates():
    table("move", f"walkers x {DIM}", "dtype", "updates a second", "times one CPU core")
    for move, walkers in ENSEMBLES:
        for dtype in np.float64, np.float32:
            initial = np.random.default_rng(0).standard_normal((walkers, DIM), dtype)
            options = {"move": move, "logdensities": -(initial**2).sum(axis=1) / 2}
            steps = (
                em.initialize(1, gaussian, initial, executor=where, **options).step
                for where in (em.CUDAExecutor(), em.SerialExecutor())
            )
            gpu, cpu = seconds_per_sweep(*steps, **TIMING)
            cells = type(move).__name__, f"{walkers:,}", dtype.__name__
            row(*cells, f"{walkers / gpu:.2e}", cpu / gpu)


def regression_speed():
    table(f"walkers, {ROWS:,} rows", "target", "ms a sweep", "times the threaded CPU")
    rng = np.random.default_rng(0)
    data = rng.normal(size=(ROWS, DIM)), rng.normal(size=ROWS)
    targets = {"Numba": regression, "CuPy": em.BatchedLogDensity(regression, regression_batch)}
    for walkers in REGRESSION_WALKERS:
        initial = rng.normal(size=(walkers, DIM)) / ROWS**0.5
        values = np.empty(walkers)
        regression_batch(values, initial, *data)

        def pace(target, executor, initial=initial, values=values):
            state = em.initialize(1, target, initial, data, executor=executor, logdensities=values)
            return seconds_per_sweep(state.step, **TIMING)[0]

        cpu = pace(regression, em.ThreadedExecutor())
        for name, target in targets.items():
            gpu = pace(target, em.CUDAExecutor())
            row(f"{walkers:,}", name, 1e3 * gpu, cpu / gpu)


if __name__ == "__main__":
    run_sections(updates, regression_speed)
