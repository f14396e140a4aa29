"""Run a job as a terminal would, in a process group of its own, and see how it ends."""

import contextlib
import faulthandler
import os
import pickle
import resource
import select
import signal
import sys
import tempfile
import time
import traceback
from typing import NamedTuple

PATIENCE = 60  # seconds


@contextlib.contextmanager
def room_for(size):
    """No file can grow beyond this size. Use it in a job, since it holds for the whole process."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


class Ending(NamedTuple):
    code: int  # minus the signal that killed it
    outcome: object  # what the work returned or raised
    errors: str


class Job:
    """A forked child. It has ended when it and all its descendants have."""

    def __init__(self, work, *args, **options):
        self._outcome, self._errors = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        self._lifeline, held = os.pipe()  # descendants inherit it, and close it by ending
        self.pid = os.fork()
        os.setpgid(self.pid, 0)
        if self.pid:
            os.close(held)
            return
        try:
            os.dup2(self._errors.fileno(), 2)
            sys.stderr = open(2, "w", buffering=1, closefd=False)  # noqa: SIM115
            signal.signal(signal.SIGINT, signal.default_int_handler)
            faulthandler.register(signal.SIGUSR1, 2)
            self._report(work, args, options)
        finally:
            os._exit(0)

    def _report(self, work, args, options):
        try:
            outcome = work(*args, **options)
        except BaseException as error:
            outcome = error
            error.trace = traceback.format_exc()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        pickle.dump(outcome, self._outcome)
        self._outcome.flush()

    def ending(self, patience=PATIENCE):
        has_ended = select.select([self._lifeline], [], [], patience)[0]
        if not has_ended:
            os.killpg(self.pid, signal.SIGUSR1)  # which shows where they all are
            time.sleep(1)
            os.killpg(self.pid, signal.SIGKILL)
        code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        os.close(self._lifeline)
        with self._outcome as outcome, self._errors as errors:
            outcome.seek(0), errors.seek(0)
            content, text = outcome.read(), errors.read().decode()
        assert has_ended, f"the job hangs, or has left workers behind\n{text}"
        return Ending(code, pickle.loads(content) if content and not code else None, text)
