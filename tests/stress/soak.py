"""Signal every sampler at random moments: `python -m tests.stress.soak [ROUNDS [SAMPLER ...]]`."""

import collections
import itertools
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.stress.harness import Job
from tests.stress.samplers import POOLS, SAMPLERS, run

BLOWS = {
    "Ctrl-C": lambda pid: os.killpg(pid, signal.SIGINT),
    "SIGINT": lambda pid: os.kill(pid, signal.SIGINT),
    "SIGKILL": lambda pid: os.kill(pid, signal.SIGKILL),
}


def strike(sampler, where, blow, delay, whole):
    """How the job ended. Raises if that was unsound, or if the same call does not finish it."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "run.h5") if random.random() < 0.75 else None
        ready = multiprocessing.Semaphore(0)
        job = Job(run, sampler, where=where, path=path, on_ready=ready.release)
        ready.acquire()
        time.sleep(delay)
        BLOWS[blow](job.pid)
        code, outcome, errors = job.ending(patience=10)
        assert code or not errors, errors
        assert not isinstance(outcome, Exception), outcome.trace
        if path and os.listdir(directory):
            np.testing.assert_array_equal(run(sampler, path=path), whole)
            assert os.listdir(directory) == [path.name], os.listdir(directory)
    if isinstance(outcome, np.ndarray):
        return "finished" if np.array_equal(outcome, whole) else "partial result"
    return "killed" if code else "interrupted"


def duration(sampler, where, whole):
    starts = []
    positions = run(sampler, where=where, on_ready=lambda: starts.append(time.monotonic()))
    np.testing.assert_array_equal(positions, whole)
    return time.monotonic() - starts[0]


def main(rounds=3, *names):
    for sampler in [each for each in SAMPLERS if each.__name__ in names] or SAMPLERS:
        whole = run(sampler)
        for where in POOLS:
            seconds, endings = duration(sampler, where, whole), collections.Counter()
            for _, blow in itertools.product(range(int(rounds)), BLOWS):
                delay = random.uniform(0, seconds)
                try:
                    endings[strike(sampler, where, blow, delay, whole)] += 1
                except Exception as fault:
                    print(f"FAULT after {blow} at {delay:.3f} s:\n{fault}", flush=True)
            print(f"{sampler.__name__}, {where}: {dict(endings)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
