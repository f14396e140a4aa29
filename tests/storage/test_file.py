"""Transactions, claims, and readers beside a writer."""

import errno
import multiprocessing
import os
import pickle
import resource
import signal
import stat
import threading
import time
import tracemalloc
from contextlib import ExitStack, contextmanager, nullcontext

import h5py
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ensemblemcmc.storage import FileInUseError, FormatError, SafeFile, StorageError, access

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
fork = multiprocessing.get_context("fork")


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(access, "BRIEF_PATIENCE", 0.02)


@pytest.fixture
def safe(tmp_path):
    safe = SafeFile(tmp_path / "data.h5")
    with safe.write() as file:
        file.create_dataset("rows", (0, 500), float, maxshape=(None, 500), chunks=(4, 500))
        file["counter"] = np.zeros(3000)
    return safe


def advance(safe):
    with safe.write() as file:
        count = len(file["rows"]) + 1
        file["rows"].resize(count, axis=0)
        file["rows"][-1] = file["counter"][:] = count
    return count


def checked_count(file):
    rows = file["rows"][:]
    assert (rows == np.arange(1, len(rows) + 1)[:, None]).all()
    assert (file["counter"][:] == len(rows)).all()
    return len(rows)


def count(safe):
    with SafeFile(safe.path).read() as file:
        return checked_count(file)


def assert_complete_alone(safe, expected):
    assert os.listdir(os.path.dirname(safe.path)) == ["data.h5"]
    with h5py.File(safe.path) as file:
        assert checked_count(file) == expected


@contextmanager
def running(target):
    process = fork.Process(target=target)
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def test_exception_discards_the_transaction(safe, tmp_path):
    def fail(target):
        with target.write() as file:
            file["large"] = np.ones(100_000)
            file.flush()
            raise ZeroDivisionError

    before = (tmp_path / "data.h5").read_bytes()
    for target in (safe, SafeFile(tmp_path / "new.h5")):
        with pytest.raises(ZeroDivisionError):
            fail(target)
    assert (tmp_path / "data.h5").read_bytes() == before
    assert_complete_alone(safe, 0)


def test_nested_blocks_share_one_commit(safe):
    with safe.write() as outer:
        assert isinstance(outer, h5py.File)
        assert outer.filename == safe.path
        advance(safe)
        with safe.read() as inner:
            assert checked_count(inner) == 1
        assert count(safe) == 0
    assert_complete_alone(safe, 1)


def test_failed_nested_write_is_not_committed(safe):
    def swallow():
        with safe.write(), pytest.raises(KeyError), safe.write() as file:
            file["counter"][:], _ = 7, file["missing"]

    with pytest.raises(StorageError, match="nested"):
        swallow()
    assert_complete_alone(safe, 0)


def test_write_inside_a_read(safe):
    with safe.read() as file:
        advance(safe)
        advance(safe)
        assert (checked_count(file), count(safe)) == (0, 2)
    assert_complete_alone(safe, 2)


def test_ctrl_c_in_the_callers_code_is_immediate(safe):
    def interrupt():
        with safe.write():
            advance(safe)
            signal.raise_signal(signal.SIGINT)
            pytest.fail("the interrupt was postponed")

    with pytest.raises(KeyboardInterrupt):
        interrupt()
    assert_complete_alone(safe, 0)


def test_second_writer_is_refused(safe, tmp_path_factory):
    def is_refused():
        with pytest.raises(FileInUseError):
            advance(safe)

    link = tmp_path_factory.mktemp("links") / "link.h5"
    link.symlink_to(safe.path)
    with safe.claim():
        advance(safe)
        for other in (SafeFile(safe.path), SafeFile(link), pickle.loads(pickle.dumps(safe))):
            with pytest.raises(FileInUseError, match="another run"):
                advance(other)
        with pytest.raises(BlockingIOError):
            h5py.File(safe.path, "a")
        with running(is_refused) as child:
            child.join()
            assert child.exitcode == 0
    advance(SafeFile(link))
    assert link.is_symlink()
    assert_complete_alone(safe, 2)


def test_locked_file_is_not_taken_for_empty(safe, monkeypatch):
    monkeypatch.setattr(access, "PATIENCE", 0.02)
    with h5py.File(safe.path, "a"):
        for use in (count, advance):
            with pytest.raises(FileInUseError, match="locked"):
                use(safe)
    assert_complete_alone(safe, 0)


def test_claim_dies_with_its_process_despite_forked_workers(safe):
    ours, theirs = fork.Pipe()

    def run():
        with safe.claim():
            if os.fork() == 0:
                theirs.send("forked")
                theirs.poll(30)
                os._exit(0)
            time.sleep(30)

    with running(run):
        assert ours.poll(30)
        with pytest.raises(FileInUseError):
            advance(safe)
    advance(safe)
    ours.send("stop")
    assert_complete_alone(safe, 1)


def test_readers_see_whole_commits_until_and_after_sigkill(safe):
    returned = fork.RawValue("q", 0)

    def run():
        with safe.claim():
            while True:
                returned.value = advance(safe)

    for delay in np.random.default_rng(1).uniform(0, 0.02, 6):
        goal = returned.value + 8
        with running(run) as writer:
            while (at_least := returned.value) < goal:
                assert writer.is_alive()
                assert count(safe) >= at_least
            time.sleep(delay)
        assert count(safe) in (returned.value, returned.value + 1)
    safe.recover()
    assert_complete_alone(safe, count(safe))


def test_plain_reader_neither_stops_the_writer_nor_strands_the_journal(safe):
    with h5py.File(safe.path) as plain, safe.claim():
        advance(safe)
        advance(safe)
        assert (checked_count(plain), count(safe)) == (0, 2)
    assert_complete_alone(safe, 2)


def test_journal_stays_bounded_under_a_plain_reader(safe, monkeypatch):
    monkeypatch.setattr(access, "_BACKLOG_LIMIT", 200_000)
    with h5py.File(safe.path), safe.claim():
        for _ in range(10):
            advance(safe)
            assert os.path.getsize(safe.path + ".ensemblemcmc-journal") <= 200_000
    assert_complete_alone(safe, 10)


def test_our_reader_outlasting_the_writer_keeps_its_commit(safe, monkeypatch):
    monkeypatch.setattr(access, "PATIENCE", 0.02)
    with SafeFile(safe.path).read() as file:
        with pytest.warns(RuntimeWarning, match="Keep the two together"):
            advance(safe)
        assert (checked_count(file), count(safe)) == (0, 1)
    safe.recover()
    assert_complete_alone(safe, 1)


def test_small_commits_wait_for_the_disk_once_each(safe, monkeypatch):
    def mark(value):
        with safe.write() as file:
            file["counter"][0] = value

    syncs = []
    with safe.claim():
        mark(1)
        monkeypatch.setattr(os, "fsync", syncs.append)
        for value in range(2, 102):
            mark(value)
            assert os.path.getsize(safe.path + ".ensemblemcmc-journal") <= access._UNSYNCED_LIMIT
        with h5py.File(safe.path) as plain:
            assert plain["counter"][0] == 101
    assert 100 < len(syncs) < 110


@pytest.mark.parametrize("is_watched", [False, True])
def test_what_another_program_left_unsynced_is_synced_with_a_commit(safe, is_watched, monkeypatch):
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    with safe.claim(), h5py.File(safe.path) if is_watched else nullcontext():
        with safe.write() as file:
            file["counter"][0] = 1
        assert os.stat(safe.path).st_ino in synced


@settings(max_examples=20)
@given(st.lists(st.tuples(st.sampled_from(["toggle", "fill"]), st.booleans()), max_size=12))
@example([(action, False) for action in ("toggle", "fill", "toggle", "toggle")])
def test_a_file_may_shrink_and_grow_under_one_claim(tmp_path_factory, commits):
    safe, expected = SafeFile(tmp_path_factory.mktemp("sizes") / "data.h5"), None
    with safe.write() as file:
        file["first"] = 0
    with safe.claim():
        for number, (action, is_watched) in enumerate(commits):
            with SafeFile(safe.path).read() if is_watched else nullcontext(), safe.write() as file:
                if action == "toggle" and "last" in file:
                    del file["last"]
                    expected = None
                else:
                    file.require_dataset("last", 3000, int)[:] = expected = number
            with safe.read() as file:
                assert (
                    "last" not in file if expected is None else set(file["last"][:]) == {expected}
                )


@pytest.mark.filterwarnings("error")
def test_a_reader_of_the_last_commit_does_not_hold_up_the_writer(safe):
    with ExitStack() as reading:
        with safe.claim():
            advance(safe)
            advance(safe)
            file = reading.enter_context(SafeFile(safe.path).read())
        assert checked_count(file) == 2
        assert_complete_alone(safe, 2)


def test_a_revision_lasts_until_anyone_writes(safe):
    def revision():
        with safe.claim():
            return safe.revision

    def by_h5py():
        with h5py.File(safe.path, "a") as file:
            file["counter"][:] = -1

    for write in (lambda: advance(safe), lambda: advance(SafeFile(safe.path)), by_h5py):
        advance(safe)
        before = revision()
        assert revision() is before is not None
        write()
        assert revision() is not before
    assert safe.revision is None


def test_reading_opens_nothing_for_writing(safe, monkeypatch):
    def read_only(path, flags, mode, real=os.open):
        assert flags & (os.O_ACCMODE | os.O_CREAT) == os.O_RDONLY
        return real(path, flags, mode)

    with safe.claim(), safe.read():
        advance(safe)
        with monkeypatch.context() as patch:
            patch.setattr(os, "open", read_only)
            assert count(safe) == 1


def test_threads_take_turns(safe):
    threads = [threading.Thread(target=advance, args=(safe,)) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_complete_alone(safe, 4)


def test_file_deleted_during_a_run(safe):
    with safe.claim():
        os.unlink(safe.path)
        with pytest.raises(StorageError, match="deleted"):
            advance(safe)


def test_journal_deleted_during_a_run(safe):
    with safe.claim():
        advance(safe)
        os.unlink(safe.path + ".ensemblemcmc-journal")
        with pytest.raises(StorageError, match="no longer kept out"):
            advance(safe)
    advance(safe)
    assert_complete_alone(safe, 2)


def test_file_that_appears_during_a_claim_is_not_overwritten(tmp_path):
    path = tmp_path / "new.h5"
    safe = SafeFile(path)
    with safe.claim():
        path.write_text("my thesis")
        with pytest.raises(StorageError, match="replaced"), safe.write():
            pass
    assert path.read_text() == "my thesis"


def test_file_system_without_locks_modes_or_directory_sync(safe, monkeypatch):
    def refuse(number):
        raise OSError(number, os.strerror(number))

    def sync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            refuse(errno.EINVAL)

    monkeypatch.setattr(os, "fsync", sync)
    monkeypatch.setattr(os, "fchmod", lambda *args: refuse(errno.EPERM))
    monkeypatch.setattr("fcntl.flock", lambda *args: refuse(errno.ENOSYS))
    advance(safe)
    assert_complete_alone(safe, 1)


def test_kernel_refuses_to_let_the_file_grow(safe):
    returned = fork.RawValue("q", 0)

    def fill():
        while True:
            returned.value = advance(safe)

    def run():
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))
        with pytest.raises(OSError, match=os.strerror(errno.EFBIG)):
            fill()

    with running(run) as child:
        child.join()
        assert child.exitcode == 0
    assert returned.value > 10
    assert_complete_alone(safe, returned.value)
    assert advance(safe) == returned.value + 1


def test_ctrl_c_while_claiming_waits_for_the_commit(safe, monkeypatch):
    monkeypatch.setattr(os, "fchmod", lambda *args: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        advance(safe)
    assert_complete_alone(safe, 1)


def test_bulk_data_is_written_once_and_later_commits_stay_small(safe, monkeypatch):
    written = []

    def counting(descriptor, data, offset, real=os.pwrite):
        written.append(len(data))
        return real(descriptor, data, offset)

    monkeypatch.setattr(os, "pwrite", counting)
    bulk = np.ones(2_000_000)
    tracemalloc.start()
    with safe.write() as file:
        file["bulk"] = bulk
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 0.05 * bulk.nbytes
    assert sum(written) < 1.01 * bulk.nbytes
    written.clear()
    advance(safe)
    assert sum(written) < 150_000


@pytest.mark.parametrize("damage", ["text", "truncated", "zeroed"])
def test_damaged_file_is_left_untouched(safe, damage, tmp_path):
    path = tmp_path / "data.h5"
    good = path.read_bytes()
    bad = {"text": b"a,b\n1,2\n", "truncated": good[:-100], "zeroed": bytes(4096) + good[4096:]}
    path.write_bytes(bad[damage])
    for use in (count, advance):
        with pytest.raises(FormatError, match="left as it is"):
            use(safe)
    assert path.read_bytes() == bad[damage]
    assert os.listdir(tmp_path) == ["data.h5"]


def test_empty_file_is_filled_and_keeps_its_permissions(tmp_path):
    path = tmp_path / "data.h5"
    path.touch(0o600)
    assert not SafeFile(path).exists()
    with SafeFile(path).write() as file:
        file["x"] = 1
    assert SafeFile(path).exists()
    assert path.stat().st_mode & 0o777 == 0o600


def test_special_file_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(FormatError, match="regular file"):
        advance(SafeFile(tmp_path / "pipe"))
    assert (tmp_path / "pipe").is_fifo()
