"""Time one value and gradient: traced, written by hand for Numba, and by JAX.

    python examples/benchmarks/automatic_gradients.py [gradients] [start]

Every gradient is called from a compiled loop, as a sampler calls it, so JAX pays no dispatch.
The second table times whole runs of `gradient.sample` in a new process, on a model new to it.
"""

import math
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numba
import numpy as np

from ensemblemcmc.compiling.callbacks import call
from ensemblemcmc.targets.gradients.factory import as_differentiable
from ensemblemcmc.targets.gradients.given import ValueAndGradient

# Densities take their array module last, so that JAX can run them too.


def gaussian(x, scales, xp=np):
    return -0.5 * xp.sum((x / scales) ** 2)


def gaussian_by_hand(gradient, x, scales):
    total = 0.0
    for i in range(len(x)):
        gradient[i] = -x[i] / scales[i] ** 2
        total += gradient[i] * x[i]
    return total / 2


def schools(x, y, sigma, xp=np):
    mu, tau, z = x[0], xp.exp(x[1]), x[2:]
    prior = -0.5 * (z @ z + (mu / 5) ** 2) - xp.log1p((tau / 5) ** 2) + x[1]
    return prior - 0.5 * xp.sum(((y - mu - tau * z) / sigma) ** 2)


def schools_by_hand(gradient, x, y, sigma):
    mu, tau = x[0], math.exp(x[1])
    total = -(mu**2) / 50 - math.log1p(tau**2 / 25) + x[1]
    by_mu, by_tau = -mu / 25, -2 * tau / (25 + tau**2)
    for i in range(len(y)):
        z = x[2 + i]
        residual = (y[i] - mu - tau * z) / sigma[i]
        total -= 0.5 * (z * z + residual**2)
        by_mu += residual / sigma[i]
        by_tau += residual / sigma[i] * z
        gradient[2 + i] = residual / sigma[i] * tau - z
    gradient[0], gradient[1] = by_mu, by_tau * tau + 1
    return total


def logistic(x, features, y, xp=np):
    eta = features @ x
    return xp.sum(y * eta - xp.logaddexp(0, eta)) - 0.5 * x @ x


def logistic_by_hand(gradient, x, features, y):
    eta, total = features @ x, -0.5 * (x @ x)
    for i in range(len(y)):
        odds = math.exp(-abs(eta[i]))
        total += y[i] * eta[i] - max(eta[i], 0.0) - math.log1p(odds)
        eta[i] = y[i] - (1.0 if eta[i] > 0 else odds) / (1 + odds)
    gradient[:] = eta @ features - x
    return total


def regression(x, features, y, xp=np):
    residuals = (y - features @ x[:-1]) / xp.exp(x[-1])
    return -0.5 * residuals @ residuals - len(y) * x[-1] - 0.005 * x @ x


def regression_in_loops(x, features, y):
    sigma, total = math.exp(x[-1]), -0.005 * np.sum(x**2)
    for i in range(len(y)):
        mean = 0.0
        for j in range(len(x) - 1):
            mean += features[i, j] * x[j]
        total -= 0.5 * ((y[i] - mean) / sigma) ** 2 + math.log(sigma)
    return total


def regression_by_hand(gradient, x, features, y):
    precision, squares = math.exp(-2 * x[-1]), 0.0
    for i in range(len(y)):
        residual = y[i]
        for j in range(len(x) - 1):
            residual -= features[i, j] * x[j]
        squares += residual**2
        for j in range(len(x) - 1):
            gradient[j] += precision * residual * features[i, j]
    gradient[-1] = precision * squares - len(y)
    total = -0.5 * precision * squares - len(y) * x[-1]
    for j in range(len(x)):
        total -= 0.005 * x[j] ** 2
        gradient[j] -= 0.01 * x[j]
    return total


def mixture(x, y, xp=np):
    first = -0.5 * ((y - x[0]) / xp.exp(x[2])) ** 2 - x[2] - xp.logaddexp(0, -x[4])
    second = -0.5 * ((y - x[1]) / xp.exp(x[3])) ** 2 - x[3] - xp.logaddexp(0, x[4])
    return xp.sum(xp.logaddexp(first, second))


def mixture_by_hand(gradient, x, y):
    p1, p2, weight = math.exp(-x[2]), math.exp(-x[3]), 1 / (1 + math.exp(-x[4]))
    c1, c2, total = math.log(weight * p1), math.log((1 - weight) * p2), 0.0
    for i in range(len(y)):
        z1, z2 = (y[i] - x[0]) * p1, (y[i] - x[1]) * p2
        first, second = c1 - 0.5 * z1 * z1, c2 - 0.5 * z2 * z2
        odds = math.exp(-abs(first - second))
        total += max(first, second) + math.log1p(odds)
        share = (1.0 if first > second else odds) / (1 + odds)
        gradient[0] += share * z1 * p1
        gradient[1] += (1 - share) * z2 * p2
        gradient[2] += share * (z1 * z1 - 1)
        gradient[3] += (1 - share) * (z2 * z2 - 1)
        gradient[4] += share - weight
    return total


def counts(x, group, y, xp=np):
    eta = x[group]
    return xp.sum(y * eta - xp.exp(eta)) - 0.5 * x @ x


def counts_by_hand(gradient, x, group, y):
    total = 0.0
    for i in range(len(y)):
        rate = math.exp(x[group[i]])
        total += y[i] * x[group[i]] - rate
        gradient[group[i]] += y[i] - rate
    for j in range(len(x)):
        total -= 0.5 * x[j] ** 2
        gradient[j] -= x[j]
    return total


def smoothing(x, y):
    level, total = x[0], 0.0
    for observed in y:
        total -= 0.5 * (observed - level) ** 2
        level += x[1] * (observed - level)
    return total


def smoothing_by_hand(gradient, x, y):
    level, total, by_start, by_rate = x[0], 0.0, 1.0, 0.0
    for observed in y:
        error = observed - level
        total -= 0.5 * error**2
        gradient[0] += error * by_start
        gradient[1] += error * by_rate
        level += x[1] * error
        by_start, by_rate = by_start * (1 - x[1]), by_rate * (1 - x[1]) + error
    return total


def problems():
    rng = np.random.default_rng(0)

    def table(rows, columns):
        return rng.normal(size=(rows, columns)), rng.integers(2, size=rows).astype(float)

    effects = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
    grouped = rng.integers(85, size=919), rng.poisson(2, 919).astype(float)
    yield "Gaussian, 100-D", gaussian, gaussian_by_hand, 100, (np.geomspace(0.1, 10, 100),)
    yield "eight schools", schools, schools_by_hand, 10, effects
    yield "logistic, 1000 x 25", logistic, logistic_by_hand, 25, table(1000, 25)
    yield "logistic, 100,000 x 10", logistic, logistic_by_hand, 10, table(100_000, 10)
    yield "regression, 100 x 5", regression, regression_by_hand, 6, table(100, 5)
    yield "mixture, 1000 points", mixture, mixture_by_hand, 5, (rng.normal(size=1000),)
    yield "Poisson, 919 rows in 85 groups", counts, counts_by_hand, 85, grouped
    yield "Python loops, 1000 x 5", regression_in_loops, regression_by_hand, 6, table(1000, 5)
    yield "recurrence, 500 steps", smoothing, smoothing_by_hand, 2, (rng.normal(size=500),)


@numba.njit
def repeat(handle, count):
    for _ in range(count):
        call(handle, 0, 0)


def microseconds(run):
    """The median CPU time of one evaluation, where `run(count)` makes `count` of them."""

    def timed(count):
        start = time.process_time()
        run(count)
        return (time.process_time() - start) / count

    timed(1)
    count = math.ceil(0.03 / timed(20))
    return 1e6 * statistics.median(timed(count) for _ in range(5))


def time_ours(target, position):
    evaluate = target.evaluator(position, np.zeros_like(position), np.zeros(1))
    return microseconds(lambda count: repeat(evaluate.handle, count))


def time_jax(density, args, position):
    import jax

    jax.config.update("jax_enable_x64", True)

    def step(_, x):
        value, gradient = jax.value_and_grad(density)(x, *args, xp=jax.numpy)
        return x + 1e-30 * value * gradient

    loop = jax.jit(lambda count, x: jax.lax.fori_loop(0, count, step, x))
    return microseconds(lambda count: loop(count, position).block_until_ready())


def compare_gradients():
    print("| Density | Traced, µs | By hand, µs | JAX, µs | First call, s | Second call, s |")
    print("|---|---|---|---|---|---|")
    as_differentiable(lambda x: x[0], (), None, np.ones(1))  # starts Numba, as any sampler would
    for name, density, by_hand, dim, args in problems():
        position, setup = np.random.default_rng(1).uniform(0.1, 0.3, dim), []
        for _ in range(2):
            start = time.process_time()
            traced = as_differentiable(density, args, "traced", position)
            setup.append(time.process_time() - start)
        written = as_differentiable(ValueAndGradient(numba.njit(by_hand)), args, None, position)
        np.testing.assert_allclose(traced(position)[1], written(position)[1], rtol=1e-9)
        jax_time = f"{time_jax(density, args, position):.3g}" if density.__defaults__ else ""
        times = f"{time_ours(traced, position):.3g} | {time_ours(written, position):.3g}"
        print(f"| {name} | {times} | {jax_time} | {setup[0]:.2f} | {setup[1]:.3f} |", flush=True)


NEW_PROCESS = """
import time
start = time.process_time()
import numpy as np
from ensemblemcmc import gradient
import automatic_gradients
imported = time.process_time()
*_, density, _, dim, args = next(p for p in automatic_gradients.problems() if p[0] == {name!r})
initial = np.random.default_rng(1).uniform(0.1, 0.3, (4, dim))
print(imported - start)
for _ in range(2):
    start = time.process_time()
    gradient.sample(density, initial, args, rng=1)
    print(time.process_time() - start)
"""


def in_new_process(name):
    command = [sys.executable, "-c", NEW_PROCESS.format(name=name)]
    output = subprocess.check_output(command, cwd=Path(__file__).parent, text=True)
    return list(map(float, output.split()))


def compare_starts():
    print("| Density | Imports, s | First run, s | Second run, s |")
    print("|---|---|---|---|")
    in_new_process("eight schools")  # fills the engine's cache, which holds no model
    for name in ("Gaussian, 100-D", "eight schools", "regression, 100 x 5", "logistic, 1000 x 25"):
        seconds = np.median([in_new_process(name) for _ in range(3)], axis=0)
        print(f"| {name} |", *(f"{each:.3f} |" for each in seconds), flush=True)


if __name__ == "__main__":
    sections = {"gradients": compare_gradients, "start": compare_starts}
    for section in sys.argv[1:] or sections:
        sections[section]()
        print()
