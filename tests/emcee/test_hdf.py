import errno
import os
import pickle
import threading

import emcee as original
import h5py
import numpy as np
import pytest

from ensemblemcmc.emcee.backends import HDFBackend, hdf
from ensemblemcmc.storage import FileInUseError, FormatError, access
from tests.emcee.support import assert_same_run, new_sampler, plain, python, run, with_blobs
from tests.support.ensembles import cloud

FUNCTIONS = pytest.mark.parametrize("function", [plain, with_blobs])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "chain.h5"


@pytest.fixture
def commits(monkeypatch):
    """A list that grows with each commit to an existing file."""
    made, amend = [], access.Writer.amend
    monkeypatch.setattr(access.Writer, "amend", lambda self: made.append(1) or amend(self))
    return made


@FUNCTIONS
def test_a_resumed_file_holds_the_uninterrupted_chain(path, function):
    run(function, 8, thin_by=2, backend=HDFBackend(path))
    resumed = new_sampler(function, backend=HDFBackend(path), seed=2)
    list(resumed.sample(None, iterations=12, thin_by=2))
    assert_same_run(HDFBackend(path, read_only=True), run(function, thin_by=2))
    assert os.listdir(path.parent) == [path.name]


@FUNCTIONS
@pytest.mark.parametrize("ours_first", [True, False])
def test_files_round_trip_with_emcee(path, function, ours_first):
    def ours():
        return new_sampler(function, backend=HDFBackend(path, compression="gzip"))

    def theirs():
        return original.EnsembleSampler(16, 3, function, backend=original.backends.HDFBackend(path))

    start, chain = cloud(), np.empty((0, 16, 3))
    for make in (ours, theirs, ours, theirs, ours)[not ours_first :]:
        sampler = make()
        sampler.run_mcmc(start, 5)
        np.testing.assert_array_equal(sampler.get_chain()[:-5], chain)
        start, chain = None, sampler.get_chain()
        assert_same_run(HDFBackend(path), original.backends.HDFBackend(path))
    np.testing.assert_allclose(sampler.get_log_prob(), -0.5 * (chain**2).sum(axis=2))
    moves = np.diff(chain, axis=0, prepend=cloud()[None]).any(axis=2)
    np.testing.assert_array_equal(sampler.backend.accepted, moves.sum(axis=0))


def test_two_samplers_may_take_turns_with_single_steps(path):
    samplers, state = [new_sampler(backend=HDFBackend(path)) for _ in range(2)], cloud()
    for step in range(20):
        state = samplers[step % 3 % 2].run_mcmc(state, 1)
        with samplers[0].backend._running():  # where it relies on what it knows of the file
            assert samplers[0].iteration == step + 1
    assert_same_run(HDFBackend(path), run())


def test_kills_lose_nothing():
    assert "10 kills lost nothing" in python("-m", "tests.emcee.kills", 10)


def test_steps_are_written_in_batches_and_all_can_be_read(path, commits, monkeypatch):
    monkeypatch.setattr(hdf, "COMMIT_SECONDS", 1e9)
    sampler = new_sampler(with_blobs, backend=HDFBackend(path))
    for step, state in enumerate(sampler.sample(cloud(), iterations=1000), 1):
        assert sampler.iteration == step
        if step == 50:
            np.testing.assert_array_equal(sampler.get_chain()[-1], state.coords)
        if step == 100:
            np.testing.assert_array_equal(sampler.backend.accepted, run(steps=100).backend.accepted)
            break
    assert len(commits) == 3
    assert_same_run(original.backends.HDFBackend(path), run(with_blobs, 100))


def test_a_reader_inside_the_loop_sees_every_step(path, monkeypatch):
    monkeypatch.setattr(hdf, "COMMIT_SECONDS", 1e9)
    sampler, reader = new_sampler(backend=HDFBackend(path)), HDFBackend(path, read_only=True)
    for step, state in enumerate(sampler.sample(cloud(), iterations=4), 1):
        assert reader.iteration == step
        np.testing.assert_array_equal(reader.get_last_sample().coords, state.coords)
        with sampler.backend.open("a") as file:
            file.attrs["note"] = step
    assert_same_run(reader, run(steps=4))
    assert not hdf._RUNNING


def test_a_generator_that_is_kept_loses_nothing(path):
    sampler = new_sampler(backend=HDFBackend(path))
    steps = sampler.sample(cloud(), iterations=100)
    next(steps), next(steps), next(steps)
    assert pickle.loads(pickle.dumps(sampler)).iteration == 3
    sampler.run_mcmc(None, 17)
    assert_same_run(HDFBackend(path), run())


def test_readers_do_not_disturb_a_run_and_a_second_writer_is_refused(path, monkeypatch):
    monkeypatch.setattr(hdf, "COMMIT_SECONDS", 0)
    sampler = new_sampler(backend=HDFBackend(path))
    steps = sampler.sample(cloud(), iterations=20)
    next(steps)
    with h5py.File(path, "r"):
        next(steps)
        assert HDFBackend(path).iteration == 2
    with pytest.raises(FileInUseError):
        new_sampler(backend=HDFBackend(path)).run_mcmc(None, 1)
    watcher = threading.Thread(target=lambda: [sampler.get_chain() for _ in range(10)])
    watcher.start()
    list(steps)
    watcher.join()
    assert_same_run(sampler, run())


def test_a_locked_file_is_not_taken_for_an_empty_one(path, monkeypatch):
    monkeypatch.setattr(access, "PATIENCE", 0.01)
    run(backend=HDFBackend(path))
    with h5py.File(path, "a"), pytest.raises(FileInUseError):
        new_sampler(backend=HDFBackend(path))
    assert_same_run(HDFBackend(path), run())


@FUNCTIONS
def test_a_full_disk_leaves_a_run_that_resumes(path, function, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    sampler = run(function, 8, backend=HDFBackend(path))
    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", full)
        with pytest.raises(OSError, match="No space"):
            sampler.run_mcmc(None, 500)
        assert len(sampler.get_chain()) == 8
    sampler.run_mcmc(None, 12)
    assert_same_run(sampler, run(function))


def test_blobs_that_cannot_be_stored_fail_at_the_first_step(path):
    sampler = new_sampler(lambda x: (plain(x), object()), backend=HDFBackend(path))
    with pytest.raises(TypeError):
        next(sampler.sample(cloud(), iterations=10))
    assert sampler.iteration == 0


def test_a_subclass_keeps_its_own_content(path):
    class Best(HDFBackend):
        def reset(self, nwalkers, ndim):
            super().reset(nwalkers, ndim)
            with self.open("a") as file:
                file[self.name].create_dataset("best", (0,), float, maxshape=(None,))

        def grow(self, ngrow, blobs):
            super().grow(ngrow, blobs)
            with self.open("a") as file:
                file[self.name]["best"].resize(self.iteration + ngrow, axis=0)

        def save_step(self, state, accepted):
            super().save_step(state, accepted)
            with self.open("a") as file:
                file[self.name]["best"][self.iteration - 1] = state.log_prob.max()

    sampler = run(with_blobs, 8, backend=Best(path))
    np.testing.assert_array_equal(sampler.get_value("best"), sampler.get_log_prob().max(axis=1))
    new_sampler(with_blobs, backend=HDFBackend(path)).run_mcmc(None, 12)
    assert_same_run(HDFBackend(path), run(with_blobs))
    file = HDFBackend(path).open()
    assert len(file["mcmc/best"]) == 8
    file.close()


def test_a_subclass_may_open_the_file_itself(path):
    class Plain(HDFBackend):
        def open(self, mode="r"):
            return h5py.File(self.filename, mode)

    assert_same_run(run(with_blobs, backend=Plain(path)), run(with_blobs))


def test_missing_things_are_named(path):
    with pytest.raises(AttributeError, match=r"chain\.h5 is missing"):
        HDFBackend(path).get_chain()
    with pytest.raises(FileNotFoundError):
        _ = HDFBackend(path).iteration
    with pytest.raises(AttributeError, match="no steps yet"):
        new_sampler(backend=HDFBackend(path, "first")).get_last_sample()
    with pytest.raises(AttributeError, match=r"no run named 'mcmc'.*first"):
        HDFBackend(path).get_last_sample()
    with pytest.raises(KeyError, match=r"no run named 'mcmc'.*first"):
        _ = HDFBackend(path).iteration
    with pytest.raises(RuntimeError, match="read_only"):
        run(backend=HDFBackend(path, "first", read_only=True))


def test_a_foreign_file_is_left_alone(path):
    path.write_text("wavelength,flux\n1,2\n")
    with pytest.raises(FormatError):
        run(backend=HDFBackend(path))
    assert path.read_text() == "wavelength,flux\n1,2\n"
