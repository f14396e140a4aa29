"""A fault at every system call that changes the disk."""

import contextlib
import errno
import functools
import gc
import itertools
import os
import re
import shutil
import signal
import stat
import sys
import warnings

import emcee
import h5py
import numpy as np
import pytest

from ensemblemcmc.storage import ChainStore, RecordFile, Rows, SafeFile

CHAIN = np.random.default_rng(0).normal(size=(30, 40, 20))
ENDS = (0, 3, 13, 14, 15, 17)  # The second block crosses into a new chunk; later ones do not.


class Chain:
    """A job of several commits, and a check that a file holds exactly some number of them."""

    commits = len(ENDS)

    def commit(self, store, index):
        if index == 0:
            store.reset(40, 20)
            return
        block = CHAIN[ENDS[index - 1] : ENDS[index]]
        state = np.random.RandomState(index).get_state()
        store.append(Rows(block, block[..., 0]), np.full(40, len(block)), state)

    def open(self, directory):
        return ChainStore(directory / "run.h5")

    def count(self, directory):
        store = self.open(directory)
        if not store.exists():
            return 0
        info = store.info()
        index = ENDS.index(info.iteration)
        assert (info.accepted == info.iteration).all()
        if index:
            assert np.array_equal(store.read("chain"), CHAIN[: info.iteration])
            assert np.array_equal(store.read("log_prob"), CHAIN[: info.iteration, :, 0])
            assert info.random_state[1][0] == index
        return index + 1


class Record:
    """Creation, an append, a replacement and another append."""

    commits = 4

    def commit(self, store, index):
        record = {"index": index, "last": CHAIN[index]}
        if index == 2:
            store.save(record, {"draws": CHAIN[:3]})
        else:
            store.append(record, {"draws": CHAIN[index : index + 1]})

    def open(self, directory):
        return RecordFile(directory / "run.h5", "checkpoint")

    def count(self, directory):
        store = self.open(directory)
        if not store.file.exists():
            return 0
        record, rows = store.load_with_rows()
        assert np.array_equal(record["last"], CHAIN[record["index"]])
        assert np.array_equal(rows["draws"], CHAIN[: record["index"] + 1])
        return record["index"] + 1


jobs = pytest.mark.parametrize("job", [Chain(), Record()], ids=["chain", "record"])


@pytest.fixture(autouse=True)
def _skip_the_wait_for_the_drive(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def intercept(patch, before):
    """Call `before(name, real_call, args)` ahead of every change to the disk."""

    def call(name, real, *args):
        before(name, real, args)
        return real(*args)

    for name in ("pwrite", "ftruncate", "fsync", "replace", "unlink"):
        patch.setattr(os, name, functools.partial(call, name, getattr(os, name)))


def contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def restore(directory, files):
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    for name, content in files.items():
        (directory / name).write_bytes(content)
    return directory


def crash_images(job, directory, monkeypatch, commits=4):
    """What a kill would leave at each moment, with the number of calls that had returned."""
    images = []

    def photograph(name, real, args):
        images.append((returned, contents(directory)))
        if name == "pwrite":
            descriptor, data, offset = args
            real(descriptor, data[: len(data) // 3], offset)
            images.append((returned, contents(directory)))

    store = job.open(restore(directory, {}))
    with monkeypatch.context() as patch:
        intercept(patch, photograph)
        for returned in range(commits):
            job.commit(store, returned)
    return images


@jobs
def test_kill_or_torn_write_at_every_point(job, tmp_path, monkeypatch):
    images = crash_images(job, tmp_path / "live", monkeypatch)
    assert len(images) > 50
    for returned, files in images:
        directory = restore(tmp_path / "crashed", files)
        found = job.count(directory)
        assert found in (returned, returned + 1)
        assert contents(directory) == files
        if found < job.commits:
            job.commit(job.open(directory), found)
        else:
            job.open(directory).file.recover()
        assert os.listdir(directory) == ["run.h5"]
        assert job.count(directory) == min(found + 1, job.commits)


def test_emcee_reads_a_recovered_file(tmp_path, monkeypatch):
    for _, files in crash_images(Chain(), tmp_path / "live", monkeypatch)[::3]:
        directory = restore(tmp_path / "crashed", files)
        if (found := Chain().count(directory)) > 1:
            SafeFile(directory / "run.h5").recover()
            backend = emcee.backends.HDFBackend(directory / "run.h5", read_only=True)
            assert np.array_equal(backend.get_chain(), CHAIN[: ENDS[found - 1]])


@jobs
@pytest.mark.parametrize("claimed", [False, True])
def test_power_loss_keeps_every_call_that_returned(job, claimed, tmp_path, monkeypatch):
    live, rng = restore(tmp_path / "live", {}), np.random.default_rng(0)
    synced, names, images, pins, unsynced = {}, {}, [], [], {}

    def observe(name, real, args):
        if name == "fsync":
            status = os.fstat(args[0])
            if stat.S_ISDIR(status.st_mode):
                names.clear()
                names.update({path.name: path.stat().st_ino for path in live.iterdir()})
                # An open file keeps its inode number from being used again.
                pins.extend(os.open(path, os.O_RDONLY) for path in live.iterdir())
            else:
                synced[status.st_ino] = os.pread(args[0], status.st_size, 0)
                unsynced[status.st_ino] = []
        photograph()

    def photograph():
        files = {name: synced.get(inode, b"") for name, inode in names.items()}
        images.append((returned, files))
        if "run.h5" not in files or (live / "run.h5").stat().st_ino != names["run.h5"]:
            return
        # The system may also have written out the file unasked, or any of its sectors at any time.
        unsynced[names["run.h5"]].append((live / "run.h5").read_bytes())
        versions, torn = [files["run.h5"], *unsynced[names["run.h5"]]], bytearray(files["run.h5"])
        for start in range(0, len(torn), 512):
            sector = versions[rng.integers(len(versions))][start : start + 512]
            torn[start : start + len(sector)] = sector
        images.extend((returned, files | {"run.h5": data}) for data in (versions[-1], torn))

    store, returned = job.open(live), 0
    with monkeypatch.context() as patch:
        intercept(patch, observe)
        with store.file.claim() if claimed else contextlib.nullcontext():
            while returned < job.commits:
                job.commit(store, returned)
                returned += 1
                photograph()
        photograph()
    for descriptor in pins:
        os.close(descriptor)
    for (returned, files), _ in itertools.groupby(images):
        assert job.count(restore(tmp_path / "crashed", files)) in (returned, returned + 1)


@jobs
@pytest.mark.parametrize("fault", ["full once", "full for good", "raised", "signalled"])
def test_error_or_interrupt_at_every_point(job, fault, tmp_path, monkeypatch):
    files = {}
    for index in range(3):
        for point in itertools.count():
            directory = restore(tmp_path / "run", files)
            store, calls, raised = job.open(directory), itertools.count(), None

            def inject(name, real, args, point=point, calls=calls):
                call = next(calls)
                if call == point or (call > point and fault == "full for good"):
                    if fault == "signalled":
                        signal.raise_signal(signal.SIGINT)
                    elif fault == "raised":
                        raise KeyboardInterrupt
                    else:
                        raise OSError(errno.ENOSPC, "No space left on device")

            with monkeypatch.context() as patch, warnings.catch_warnings():
                warnings.simplefilter("ignore", RuntimeWarning)
                intercept(patch, inject)
                try:
                    job.commit(store, index)
                except (KeyboardInterrupt, OSError) as error:
                    raised = error
            if next(calls) <= point:
                break
            if fault.startswith("full"):
                assert raised is None or raised.errno == errno.ENOSPC
            else:
                assert isinstance(raised, KeyboardInterrupt)
            found = job.count(directory)
            assert found == index + 1 or (found == index and raised and fault != "signalled")
            job.commit(store, found)
            assert job.count(directory) == found + 1
            assert os.listdir(directory) == ["run.h5"]
        files = contents(directory)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_at_function_calls_throughout_a_commit(tmp_path):
    job = Chain()
    job.commit(job.open(tmp_path), 0)
    files = contents(tmp_path)
    for point in itertools.count(0, 37):
        directory = restore(tmp_path / "run", files)
        store, calls = job.open(directory), itertools.count()

        def press(frame, event, argument, point=point, calls=calls):
            if next(calls) == point:
                signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)

        interrupted, tracer = False, sys.gettrace()
        try:
            sys.settrace(press)
            job.commit(store, 1)
        except KeyboardInterrupt:
            interrupted = True
        finally:
            sys.settrace(tracer)
        assert interrupted == (next(calls) > point)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if not interrupted:
            break
        assert os.listdir(directory) == ["run.h5"]
        assert job.count(directory) in (1, 2)
    assert point > 500


@jobs
def test_no_finaliser_can_swallow_ctrl_c(job, tmp_path):
    exposed = set()

    def watch(frame, event, argument):
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            exposed.add(frame.f_globals.get("__name__", ""))

    store, tracer = job.open(tmp_path), sys.gettrace()
    reads = [store.info, store.last] if isinstance(job, Chain) else [store.load]
    gc.collect()
    sys.settrace(watch)
    try:
        for index in range(job.commits):
            job.commit(store, index)
        for read in reads:
            read()
    finally:
        sys.settrace(tracer)
    modules = {module for module in exposed if re.search("weakref|h5py|ensemblemcmc", module)}
    assert modules == {"ensemblemcmc.storage.interrupts"}


@pytest.mark.parametrize("change", ["deleted", "replaced", "restored", "continued", "extended"])
def test_stale_journal_is_never_replayed(change, tmp_path, monkeypatch):
    job = Chain()
    images = [
        files
        for returned, files in crash_images(job, tmp_path / "live", monkeypatch, commits=3)
        if returned == 2
    ]
    committed = next(files for files in images if job.count(restore(tmp_path / "x", files)) == 3)
    directory = restore(tmp_path / "crashed", committed)
    path = directory / "run.h5"
    if change in ("deleted", "replaced"):
        path.unlink()
    if change == "restored":
        path.write_bytes(images[0]["run.h5"])
    if change == "extended":
        with h5py.File(path, "a") as file:
            file["notes"] = np.arange(100_000)
    if change in ("replaced", "continued"):
        backend = emcee.backends.HDFBackend(path)
        sampler = emcee.EnsembleSampler(40, 20, lambda x: -x @ x, backend=backend)
        sampler.run_mcmc(CHAIN[0], 10)
    store = job.open(directory)
    if change == "deleted":
        assert not store.exists()
    else:
        assert np.array_equal(store.read("chain"), emcee.backends.HDFBackend(path).get_chain())
    expected = {name: data for name, data in contents(directory).items() if name == "run.h5"}
    store.file.recover()
    assert contents(directory) == expected
