"""NUTS beside nutpie, NumPyro and BlackJAX, in effective samples per CPU second with warm-up.

    python examples/benchmarks/gradient.py [PROBLEM ...] [--only SAMPLER ...] [--seeds N]

Every sampler runs 4 chains of 1,000 + 2,000 steps on one core. Its first run, which compiles, is
reported apart. The figures are medians over up to nine more seeds, as many as start within two
seconds. The effective sample size is that of the worst parameter. Peers that are not installed are
left out.
"""

import argparse
import functools
import subprocess
import sys
import time
from typing import NamedTuple

import numpy as np
from nuts import samplers
from nuts.problems import all_problems
from timing import median_seconds, row, table

from ensemblemcmc import diagnostics, gradient

SECONDS_FOR_SEEDS = 2.0
# Ours comes first in each table.
AUTOMATIC = {
    "ours": samplers.ours,
    "nutpie": samplers.nutpie_on_pymc,
    "nutpie-low-rank": samplers.nutpie_low_rank,
    "numpyro": samplers.numpyro_nuts,
    "blackjax": samplers.blackjax_nuts,
}
BY_HAND = {"ours": samplers.ours_by_hand, "nutpie": samplers.nutpie_by_hand}
NEW_MODEL = """
import numpy as np
from ensemblemcmc import gradient

x, y = np.random.default_rng().normal(size=(2, 100))
def logdensity(p):
    return -0.5 * np.sum(((y - p[0] - p[1] * x) / p[2]) ** 2) - len(y) * np.log(p[2])
gradient.sample(logdensity, np.ones((4, 3)), bounds=[None, None, (0, None)]).converged
"""


class Score(NamedTuple):
    first_seconds: float
    seconds: float
    bulk_rate: float
    squares_rate: float


def timed(function, *args):
    start = time.process_time()
    return function(*args), time.process_time() - start


def score(set_up, problem, seeds):
    (run, read), set_up_seconds = timed(set_up, problem)
    first_seconds, rows = set_up_seconds + timed(run, 0)[1], []
    for seed in range(1, seeds + 1):
        output, seconds = timed(run, seed)
        draws = read(output)
        squares = (draws - draws.mean(axis=(0, 1))) ** 2
        bulk = diagnostics.ess_bulk(draws, coupled=False).min()
        of_squares = diagnostics.ess_mean(squares, coupled=False).min()
        rows.append((seconds, bulk / seconds, of_squares / seconds))
        if sum(each[0] for each in rows) > SECONDS_FOR_SEEDS:
            break
    return Score(first_seconds, *np.median(rows, axis=0))


def compare(title, contenders, problems, options):
    print(f"\n{title}:")
    columns = "Problem", "Sampler", "First run, s", "Later, ms", "Bulk ESS/s", "Squares ESS/s"
    table(*columns, "Our lead: bulk, squares")
    for name, problem in problems.items():
        scores = {}
        for sampler, set_up in contenders.items():
            if sampler != "ours" and sampler not in options.only:
                continue
            try:
                scores[sampler] = this = score(set_up, problem, options.seeds)
            except ModuleNotFoundError as error:
                print(f"Leaving out {sampler}: {error}", file=sys.stderr)
                continue
            leads = np.divide(scores["ours"][2:], this[2:])
            lead = "" if sampler == "ours" else f"{leads[0]:.1f}, {leads[1]:.1f}"
            row(name, sampler, this.first_seconds, 1000 * this.seconds, *this[2:], lead)


def first_result():
    """Wall time in a new process, whose engine cache an earlier one has filled."""
    command = [sys.executable, "-c", NEW_MODEL]
    run = functools.partial(subprocess.run, command, check=True)
    table("From starting Python to the verdict on a new model, s")
    row(median_seconds(run, repeats=3))


def main():
    known = all_problems()
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("problems", nargs="*", help=", ".join(known))
    parser.add_argument("--only", nargs="+", choices=AUTOMATIC, default=AUTOMATIC)
    parser.add_argument("--seeds", type=int, default=9)
    options = parser.parse_args()
    problems = {name: known[name] for name in options.problems or known}

    # Loads the engine, so that each first run below is that of a new model alone.
    gradient.sample(lambda x: -x @ x, np.ones((2, 2)), bounds=(0, None), warmup=30, draws=1)
    compare("Automatic gradients", AUTOMATIC, problems, options)
    if written := {name: problem for name, problem in problems.items() if problem.by_hand}:
        compare("The same hand-written gradient", BY_HAND, written, options)
    if not options.problems:
        first_result()


if __name__ == "__main__":
    main()
