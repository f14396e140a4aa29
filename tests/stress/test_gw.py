"""The gw commands, killed or short of disk while they write."""

import signal

import numpy as np
import pytest

from ensemblemcmc import cli
from tests.gw.cases import BLACK_HOLES
from tests.stress.harness import Job, room_for

SOURCE = [f"--{name.replace('_', '-')}={value}" for name, value in BLACK_HOLES.items()]
BRIEF = "--n-chains=16", "--warmup-steps=50", "--ess-target=500", "--no-plot", "--quiet"


def run(outdir):
    return cli.main(["gw", "run", *SOURCE, *BRIEF, f"--outdir={outdir}"])


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    outdir = tmp_path_factory.mktemp("whole")
    assert run(outdir) == 0
    return np.load(outdir / "samples.npz")["samples"]


def assert_is_finished_by_the_same_command(outdir, whole):
    assert run(outdir) == 0
    np.testing.assert_array_equal(np.load(outdir / "samples.npz")["samples"], whole)
    assert not list(outdir.glob("checkpoint*"))


def test_a_full_disk_is_named(whole, tmp_path):
    def cramped():
        with room_for(whole.nbytes // 2):
            return run(tmp_path)

    _, status, errors = Job(cramped).ending()
    assert status == 2
    assert f"File too large: '{tmp_path}" in errors
    assert_is_finished_by_the_same_command(tmp_path, whole)


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_while_the_draws_are_written_leaves_no_part_of_them(blow, whole, tmp_path):
    def struck():
        save = np.savez
        np.savez = lambda *args, **arrays: (save(*args, **arrays), signal.raise_signal(blow))
        return run(tmp_path)

    assert Job(struck).ending()[:2] in [(0, 130), (-signal.SIGKILL, None)]
    assert not (tmp_path / "samples.npz").exists()
    assert_is_finished_by_the_same_command(tmp_path, whole)
