"""Files that earlier versions wrote must open for ever, with all their content."""

import shutil
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

import ensemblemcmc as em
from ensemblemcmc import flows, gw
from ensemblemcmc.storage import SafeFile
from tests.fitting.targets import Failing, fit, normal
from tests.frozen import write
from tests.gw import cases

# These are worked out afresh, so another processor may round them differently.
COMPUTED = "continued", "log_density"


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.zip")), ids=lambda path: path.stem)
def folder(request, tmp_path):
    with zipfile.ZipFile(request.param) as archive:
        archive.extractall(tmp_path)
    return tmp_path


def expected(folder, thing):
    with np.load(folder / "expected.npz") as file:
        return {key.split("/")[1]: file[key] for key in file if key.startswith(f"{thing}/")}


def assert_holds(found, content):
    assert content
    for key, value in content.items():
        if key in COMPUTED:
            np.testing.assert_allclose(found[key], value, 1e-5, 1e-5, err_msg=key)
        else:
            np.testing.assert_array_equal(found[key], value, key, strict=True)


def test_ensemble_state(folder):
    state = em.load(folder / "state.h5", normal, compile=False)
    assert_holds(write.state_content(state), expected(folder, "state"))


def test_result(folder):
    result = em.Result.load(folder / "result.h5")
    for name, value in write.RESULT.items():
        np.testing.assert_equal(getattr(result, name), value)
        assert repr(getattr(result, name)) == repr(value)  # which shows each type


@pytest.mark.parametrize("name", ["realnvp", "spline_flow"])
def test_flow(folder, name):
    flow = flows.Flow.load(folder / f"{name}.h5")
    assert_holds(write.flow_content(flow), expected(folder, name))


def test_finished_fit(folder):
    target = Failing(normal)
    result = fit(target, checkpoint=folder / "fit-finished.h5", **write.FIT)
    assert_holds(write.result_content(result), expected(folder, "fit-finished"))
    assert target.calls <= 5


@pytest.mark.parametrize("stage", ["searching", "warming", "finished"])
def test_fit_goes_on(folder, stage):
    target, options = Failing(normal), write.FIT | {"ess": 1000}
    result = fit(target, checkpoint=folder / f"fit-{stage}.h5", **options)
    assert result.converged
    assert abs(result.samples.mean()) < 0.15
    assert abs(result.samples.std() - 1) < 0.15
    spared = result.evaluations - target.calls
    assert spared >= expected(folder, f"fit-{stage}")["evaluations"] / 2


@pytest.mark.parametrize("stage", ["warming", "drawing"])
def test_gradient_sample_goes_on(folder, stage):
    target = Failing(normal)
    result = write.nuts(folder / f"nuts-{stage}.h5", target, draws=1000)
    assert result.converged
    assert abs(result.samples.mean()) < 0.15
    assert abs(result.samples.std() - 1) < 0.15
    assert result.evaluations - target.calls > 300


@pytest.mark.parametrize("name", write.CHAINS)
def test_chain(folder, name):
    sampler, unbroken = write.new_sampler(name, folder / "chains.h5"), write.new_sampler(name)
    assert_holds(write.chain_content(sampler), expected(folder, f"chains-{name}"))
    sampler.run_mcmc(None, 2)
    unbroken.run_mcmc(write.START, 5)
    np.testing.assert_allclose(sampler.get_chain(), unbroken.get_chain(), 1e-5, 1e-5)


def test_journal(folder):
    path, content = folder / "crashed.h5", expected(folder, "crashed")
    with h5py.File(path) as file:
        assert file["plain"].attrs["iteration"] == 1
    assert_holds(write.chain_content(write.new_sampler("plain", path)), content)
    SafeFile(path).recover()
    assert list(folder.glob("crashed*")) == [path]
    with h5py.File(path) as file:
        np.testing.assert_array_equal(file["plain/chain"], content["chain"])


def test_gw_samples(folder):
    samples = expected(folder, "gw")["positions"].reshape(-1, 4)
    np.savez(folder / "same.npz", names=gw.parameters.NAMES, samples=samples)
    same = gw.compare(folder / "same.npz", folder / "same.npz")
    np.testing.assert_array_equal(gw.compare(folder, folder / "same.npz"), same)


@pytest.mark.filterwarnings("ignore::ensemblemcmc.ConvergenceWarning")
def test_gw_checkpoint(folder):
    pytest.importorskip("lalsimulation", reason="the gw extra is not installed")

    def run():
        return gw.run(cases.setup(**cases.BLACK_HOLES), write.GW, outdir=folder, plot=False)

    # The name depends on how the processor rounds, so it is taken from a new run.
    run()
    (checkpoint,) = folder.glob("checkpoint-*.h5")
    shutil.copy(folder / "gw-checkpoint.h5", checkpoint)
    assert_holds(write.result_content(run().result), expected(folder, "gw"))
