"""Every file that a sampler writes, on a disk that fills and after a copy that was cut short."""

import errno
import os

import numpy as np
import pytest

import ensemblemcmc as em
from ensemblemcmc import flows
from ensemblemcmc.storage import FormatError
from tests.stress.harness import Job, room_for
from tests.stress.samplers import RESUMING, START, run


def result(density, pool, path):
    if not path.exists() or not path.stat().st_size:
        em.Result(START[:, None], START[:, :1], coupled=False, evaluations=1).save(path)
    return em.Result.load(path).positions


def flow(density, pool, path):
    if not path.exists() or not path.stat().st_size:
        flows.spline_flow(2, location=START[0]).save(path)
    return flows.Flow.load(path).location


def with_room(size, writer, path):
    with room_for(size):
        return run(writer, path=path)


@pytest.mark.parametrize("writer", [*RESUMING, result, flow])
def test_a_full_disk_is_named_and_leaves_a_run_that_resumes(writer, tmp_path):
    whole = run(writer, path=(path := tmp_path / "run.h5"))
    for size in np.linspace(0, path.stat().st_size - 1, 5).astype(int):
        path.unlink()
        code, error, errors = Job(with_room, size, writer, path).ending()
        assert (code, errors) == (0, "")
        assert isinstance(error, OSError), error
        assert error.errno == errno.EFBIG, error.trace
        assert str(path) in str(error)
        np.testing.assert_array_equal(run(writer, path=path), whole)
        assert os.listdir(tmp_path) == [path.name]


@pytest.mark.parametrize("writer", [*RESUMING, result, flow])
def test_a_truncated_file_is_refused_and_left_alone(writer, tmp_path):
    run(writer, path=(path := tmp_path / "run.h5"))
    content = path.read_bytes()
    for size in {1, 8, 48, *np.linspace(100, len(content) - 1, 40).astype(int)}:
        path.write_bytes(content[:size])
        with pytest.raises(FormatError, match=r"run\.h5 is damaged"):
            run(writer, path=path)
        assert path.read_bytes() == content[:size]
