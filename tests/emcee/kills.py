"""Kill a run at random moments, and check that nothing is lost: python -m tests.emcee.kills 200

The run spends nearly all its time writing. After each kill, the file must hold every step of every
call that had returned, with counts and generator to match. Resumed again and again, it must end as
the chain that was never interrupted, and the original emcee must read that.
"""

import collections
import mmap
import os
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

import numpy as np

from ensemblemcmc.emcee.backends import HDFBackend, hdf
from tests.emcee.support import assert_same_run, new_sampler, plain, run, with_blobs
from tests.support.ensembles import cloud

KILLS_PER_FILE = 5
STEPS = 1500
SIGNALS = signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT
INTERRUPTED = 130


def resume(path, function, rng, returned):
    """Finish the run in calls of random kinds and lengths, noting each return."""
    sampler = new_sampler(function, backend=HDFBackend(path))
    while left := STEPS - sampler.iteration:
        start, steps = None if sampler.iteration else cloud(), min(left, rng.integers(1, 20))
        if rng.random() < 0.5:
            sampler.run_mcmc(start, steps)
        else:
            collections.deque(sampler.sample(start, iterations=steps), 0)
        returned[0] = sampler.iteration


def be_killed(path, function, rng, flags):
    status = 1
    try:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        hdf.COMMIT_SECONDS, flags[1] = 0, 1
        resume(path, function, rng, flags)
    except KeyboardInterrupt:
        status = INTERRUPTED
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def kill_once(path, function, rng):
    """Returns the number of steps whose calls had returned."""
    flags, number = np.frombuffer(mmap.mmap(-1, 16), np.int64), rng.choice(SIGNALS)
    if not (child := os.fork()):
        be_killed(path, function, rng, flags)
    while not flags[1]:
        time.sleep(0.001)
    time.sleep(rng.uniform(0, 0.15))
    os.kill(child, number)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status == (INTERRUPTED if number == signal.SIGINT else -number), (number, status)
    return flags[0]


def main(kills):
    import emcee as original

    rng, found = np.random.default_rng(), collections.Counter()
    references = {function: run(function, STEPS) for function in (plain, with_blobs)}
    with tempfile.TemporaryDirectory() as directory:
        for index in range(kills // KILLS_PER_FILE):
            path, function = Path(directory, f"{index}.h5"), (plain, with_blobs)[index % 2]
            steps = 0
            for _ in range(KILLS_PER_FILE):
                safe = max(steps, kill_once(path, function, rng))
                found["left a journal"] += any(path.parent.glob(f"{path.name}.*journal"))
                reader = HDFBackend(path, read_only=True)
                steps = reader.iteration if reader.initialized else 0
                assert steps >= safe, f"{safe - steps} steps were lost"
                if steps:
                    assert_same_run(reader, run(function, steps))
                found["kills"] += 1
            sampler = new_sampler(function, backend=HDFBackend(path))
            sampler.run_mcmc(None if steps else cloud(), STEPS - steps)
            assert_same_run(original.backends.HDFBackend(path), references[function])
    print(f"{found['kills']} kills lost nothing; {found['left a journal']} left a journal")


if __name__ == "__main__":
    main(int(sys.argv[1]))
