"""What the benchmarks share: clocks, tables, and the choice of sections."""

import statistics
import sys
import time
from functools import partial

import numpy as np


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median_seconds(work, repeats=5):
    """The median time of `work()`, after one call that pays for loading and compiling."""
    work()
    return statistics.median(seconds(work) for _ in range(repeats))


def seconds_per_sweep(*runs, duration=0.1, rounds=5):
    """The median for each `run(sweeps)`. They take turns, so that a slow spell hits all alike."""
    counts = []
    for run in runs:
        run(1)
        sweeps = 2
        while (taken := seconds(partial(run, sweeps))) < duration / 4:
            sweeps *= 4
        counts.append(max(2, round(sweeps * duration / taken)))
    times = [
        [seconds(partial(run, n)) / n for run, n in zip(runs, counts, strict=True)]
        for _ in range(rounds)
    ]
    return np.median(times, axis=0)


def table(*headings):
    print(f"\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")


def row(*cells):
    """Print a row of the current table, with floats to three digits."""
    texts = (
        f"{cell:{',.0f' if cell >= 999.5 else '.3g'}}" if isinstance(cell, float) else str(cell)
        for cell in cells
    )
    print(f"| {' | '.join(texts)} |", flush=True)


def whole_table(headings, *rows):
    table(*headings)
    for cells in rows:
        row(*cells)


def run_sections(*sections, on_request=()):
    """Run the functions that the command line names, or else all of `sections`."""
    by_name = {section.__name__: section for section in (*sections, *on_request)}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"no section {', '.join(sorted(unknown))}: choose from {', '.join(by_name)}")
    for section in [by_name[name] for name in sys.argv[1:]] or sections:
        section()
