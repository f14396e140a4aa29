"""The drop-in beside emcee, on the same scripts.

python examples/benchmarks/drop_in.py [steady] [scripts]

"steady" times runs in a process that is warm. "scripts" times whole processes, with imports and
the compilation of the user's function, which is new to the cache each time. Each figure is a median
of runs that take turns.
"""

import multiprocessing
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import emcee as original
import numpy as np
from gaussians import gaussian
from timing import run_sections

from ensemblemcmc import emcee as drop_in

REPEATS = 3
SECONDS = 0.25  # for each timed run

LINE_FIT = """
import numpy as np

rng = np.random.default_rng(0)
x = np.sort(rng.uniform(0, 10, 50))
sigma = rng.uniform(0.1, 0.6, 50)
y = 4.3 - 0.96 * x + rng.normal(0, 0.4 + sigma)

def log_prior(theta):
    slope, intercept, log_f = theta
    if -5 < slope < 5 and -10 < intercept < 10 and -10 < log_f < 2:
        return 0.0
    return -np.inf

def log_likelihood(theta, x, y, sigma):
    slope, intercept, log_f = theta
    model = slope * x + intercept
    variance = sigma**2 + model**2 * np.exp(2 * log_f)
    return -0.5 * np.sum((y - model) ** 2 / variance + np.log(variance))

def log_probability(theta, x, y, sigma):
    prior = log_prior(theta)
    if not np.isfinite(prior):
        return -np.inf
    return prior + log_likelihood(theta, x, y, sigma)

start = [-0.96, 4.3, -1.0] + 0.01 * rng.normal(size=(32, 3))
"""
SCRIPT = """{first_line}
{line_fit}
start = [-0.96, 4.3, -1.0] + 0.01 * rng.normal(size=({walkers}, 3))
sampler = emcee.EnsembleSampler({walkers}, 3, log_probability, args=(x, y, sigma))
{run}
sampler.get_chain(flat=True).mean(axis=0)
"""
CALLS = "for _ in range({}): start = sampler.run_mcmc(start, {})"
LEFT_EARLY = """
for _ in sampler.sample(start, iterations=100_000):
    if sampler.iteration == {}:
        break
"""
# The worst runs end just after the function is compiled, as those of 2,300 steps and 42 calls do.
RUNS = [
    ("1 step", 32, CALLS.format(1, 1)),
    ("1,000 steps", 32, CALLS.format(1, 1000)),
    ("2,300 steps", 32, CALLS.format(1, 2300)),
    ("10,000 steps", 32, CALLS.format(1, 10_000)),
    ("23 calls of 100 steps", 32, CALLS.format(23, 100)),
    ("42 calls of 10 steps", 512, CALLS.format(42, 10)),
    ("`sample` of 100,000 steps, left after 100", 32, LEFT_EARLY.format(100)),
    ("`sample` of 100,000 steps, left after 2,300", 32, LEFT_EARLY.format(2300)),
]


def vectorized(x):
    return -0.5 * np.sum(x**2, axis=1)


def plain(x):
    return -0.5 * np.sum(x**2)


def with_blobs(x):
    return -0.5 * (x @ x), x[0], x[1]


def counted(x, calls=[0]):  # noqa: B006
    """The side effect keeps this in Python."""
    calls[0] += 1
    return -0.5 * (x @ x)


def with_data(x, data):
    return -0.5 * (x @ x) + data[0]


def own_move(emcee):
    class Differences(emcee.moves.RedBlueMove):
        def get_proposal(self, s, c, random):
            first, second = c[0][random.randint(len(c[0]), size=(2, len(s)))]
            return s + 0.7 * (first - second), np.zeros(len(s))

    return {"moves": Differences()}


def own_propose(emcee):
    class Wrapped(emcee.moves.StretchMove):
        def propose(self, model, state):
            return super().propose(model, state)

    return {"moves": Wrapped()}


def run_mcmc(sampler, start, steps):
    sampler.run_mcmc(start, steps)


def sample(sampler, start, steps):
    for _ in sampler.sample(start, iterations=steps):
        pass


def one_step_at_a_time(sampler, start, steps):
    for _ in range(steps):
        start = sampler.run_mcmc(start, 1)


class Case(NamedTuple):
    name: str
    function: Callable[..., Any]
    options: Callable[[Any], dict[str, Any]] = lambda emcee: {}
    drive: Callable[..., None] = run_mcmc
    start: np.ndarray = np.random.default_rng(0).normal(size=(32, 5))

    @property
    def is_compilable(self) -> bool:
        return self.name.startswith(("line fit", "NumPy"))


def cases(directory: Path, pool: Any) -> list[Case]:
    def cloud(walkers, dim):
        return np.random.default_rng(0).normal(size=(walkers, dim))

    def on_disk(emcee):
        path = directory / f"{time.monotonic_ns()}.h5"
        return {"backend": emcee.backends.HDFBackend(path)}

    def on_disk_with_notes(emcee):
        class Noting(emcee.backends.HDFBackend):
            def save_step(self, state, accepted):
                super().save_step(state, accepted)
                with self.open("a") as file:
                    file[self.name].attrs["best"] = state.log_prob.max()

        return {"backend": Noting(directory / f"{time.monotonic_ns()}.h5")}

    def moving(name, *settings):
        def options(emcee):
            return {"moves": getattr(emcee.moves, name)(*settings)}

        return Case(f"Numba function, {name}", gaussian, options)

    line: dict[str, Any] = {}
    exec(LINE_FIT, line)
    data, large = (line["x"], line["y"], line["sigma"]), np.zeros(1_250_000)
    return [
        Case("line fit", line["log_probability"], lambda _: {"args": data}, start=line["start"]),
        Case("Numba function", gaussian),
        Case("Numba function", gaussian, start=cloud(256, 50)),
        Case("Numba function", gaussian, start=cloud(4096, 10)),
        Case("Numba function, `sample` loop", gaussian, drive=sample),
        Case("Numba function, `sample` loop", gaussian, drive=sample, start=cloud(256, 50)),
        Case("Numba function, `run_mcmc` of 1 step", gaussian, drive=one_step_at_a_time),
        Case("NumPy function, `sample` loop", plain, drive=sample),
        Case("`vectorize=True`", vectorized, lambda _: {"vectorize": True}),
        Case("`vectorize=True`", vectorized, lambda _: {"vectorize": True}, start=cloud(256, 50)),
        Case("uncompilable function", counted),
        Case("two blobs", with_blobs),
        Case("HDFBackend, Numba function", gaussian, on_disk),
        Case("HDFBackend, uncompilable function", counted, on_disk),
        Case("HDFBackend, `sample` loop", gaussian, on_disk, sample),
        Case("HDFBackend, `run_mcmc` of 1 step", gaussian, on_disk, one_step_at_a_time),
        Case("HDFBackend subclass with `save_step`", gaussian, on_disk_with_notes),
        Case("pool of 2, 10 MB argument", with_data, lambda _: {"pool": pool, "args": [large]}),
        Case("NumPy function, own `propose`", plain, own_propose),
        Case("NumPy function, own RedBlueMove", plain, own_move),
        moving("DEMove"),
        moving("DESnookerMove"),
        moving("WalkMove"),
        moving("KDEMove"),
        moving("GaussianMove", 0.5),
    ]


def seconds_per_step(emcee: Any, case: Case, steps: int) -> float:
    began = time.perf_counter()
    sampler = emcee.EnsembleSampler(*case.start.shape, case.function, **case.options(emcee))
    case.drive(sampler, case.start, steps)
    return (time.perf_counter() - began) / steps


def steps_to_fill_the_time(emcee: Any, case: Case) -> int:
    """This also warms up. A function that can be compiled gets a run long enough for that."""
    steps = 20_000 if emcee is drop_in and case.is_compilable else 1
    seconds_per_step(emcee, case, steps)
    while (seconds := seconds_per_step(emcee, case, steps) * steps) < SECONDS / 2:
        steps = 1 + int(steps * SECONDS / seconds)
    return steps


def overhead_of_a_python_function() -> np.ndarray:
    """Seconds for each update beyond the function's own, in a sampler's first and second run."""
    start, steps = Case("", counted).start, 2000
    positions, differences = list(start) * steps, []
    for _ in range(15):
        times = [time.perf_counter()]
        for position in positions:
            counted(position)
        times.append(time.perf_counter())
        sampler = drop_in.EnsembleSampler(*start.shape, counted)
        for initial in start, None:
            sampler.run_mcmc(initial, steps)
            times.append(time.perf_counter())
        alone, *runs = np.diff(times) / len(positions)
        differences.append(np.subtract(runs, alone))
    return np.median(differences, axis=0)


def steady() -> None:
    print("| Case | Walkers x dim | emcee, µs a step | Drop-in | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory, multiprocessing.Pool(2) as pool:
        for case in cases(Path(directory), pool):
            steps = {emcee: steps_to_fill_the_time(emcee, case) for emcee in (original, drop_in)}
            runs = [
                [seconds_per_step(e, case, n) for e, n in steps.items()] for _ in range(REPEATS)
            ]
            theirs, ours = 1e6 * np.median(runs, axis=0)
            shape = " x ".join(map(str, case.start.shape))
            print(f"| {case.name} | {shape} | {theirs:,.0f} | {ours:,.1f} | {theirs / ours:,.1f} |")
    first, second = 1e6 * overhead_of_a_python_function()
    print("\n| Uncompilable function, 2,000 steps | µs an update beyond its own time |\n|---|---|")
    print(f"| With the set-up | {first:.2f} |\n| Continuing | {second:.2f} |\n")


def scripts() -> None:
    def seconds(first_line: str, walkers: int, run: str) -> float:
        line_fit = LINE_FIT.replace("slope < 5", f"slope < 5.{time.time_ns() % 10**12}")
        script = SCRIPT.format(first_line=first_line, line_fit=line_fit, walkers=walkers, run=run)
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", script], check=True)
        return time.perf_counter() - began

    imports = "import emcee", "from ensemblemcmc import emcee"
    seconds(imports[1], 32, CALLS.format(23, 100))  # fills the engine's cache
    print("| Line fit | Walkers | emcee, s | Drop-in, s | Ratio |\n|---|---|---|---|---|")
    for name, walkers, run in RUNS:
        runs = [[seconds(line, walkers, run) for line in imports] for _ in range(REPEATS)]
        theirs, ours = np.median(runs, axis=0)
        print(f"| {name} | {walkers} | {theirs:.2f} | {ours:.2f} | {theirs / ours:.2f} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore", RuntimeWarning)
    run_sections(steady, scripts)
