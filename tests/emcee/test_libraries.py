"""Real libraries and unchanged scripts, in a process where `import emcee` gives the drop-in."""

import json
import pickle

import emcee as original
import numpy as np
import pytest

from ensemblemcmc import cli
from tests.emcee.support import ROOT, python, with_blobs
from tests.support.ensembles import cloud


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """What `users.py` reports. One process serves all tests, since the imports take seconds."""
    directory = tmp_path_factory.mktemp("users")
    sampler = original.EnsembleSampler(16, 3, with_blobs)
    sampler.run_mcmc(cloud(), 5)
    (directory / "original.pickle").write_bytes(pickle.dumps(sampler))
    script = ROOT / "tests/emcee/users.py"
    python("-m", "ensemblemcmc", "emcee", script, "--help", "--", "x", cwd=directory)
    report = json.loads((directory / "report.json").read_text())
    return report | {"kept": original.backends.HDFBackend(directory / "kept.h5").iteration}


def test_the_script_runs_as_under_python(found):
    assert found["arguments"] == ["--help", "--", "x"]
    assert found["neighbour"] == "support"
    assert found["modules"] == []


def test_spawned_workers_get_the_drop_in_too(found):
    assert found["worker"] == "ensemblemcmc.emcee"


@pytest.mark.parametrize("library", ["lmfit", "bilby"])
def test_a_line_fit_is_right(found, library):
    fit, exact = found[library], found["exact"]
    assert fit["sampler"] == "ensemblemcmc.emcee.ensemble"
    assert (np.abs(np.subtract(fit["mean"], exact["mean"])) < 0.35 * np.array(exact["sd"])).all()
    np.testing.assert_allclose(fit["sd"], exact["sd"], rtol=0.25)


def test_lmfit_seeds_and_aborts(found):
    assert found["lmfit"]["repeats"]
    assert found["lmfit"]["aborted_after"] == 5


def test_bilby_resumes_from_its_checkpoint(found):
    assert found["bilby"]["steps"] == 400
    assert found["bilby"]["kept_first_part"]


def test_arviz_and_corner_read_a_sampler(found):
    assert found["arviz"] == {"sampler": True, "backend": True, "blobs": True, "data": True}
    assert found["corner_axes"] == 4


def test_a_pickle_of_the_original_continues(found):
    assert found["unpickled"] == ["ensemblemcmc.emcee.ensemble", 10]


def test_steps_of_a_generator_held_at_exit_are_on_disk(found):
    assert found["kept"] == 3


@pytest.mark.parametrize("arguments", [[], ["emcee"], ["emcee", "absent.py"]])
def test_the_command_line_explains_itself(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.main(arguments)
    assert "usage: ensemblemcmc" in capsys.readouterr().err
