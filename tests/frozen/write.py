"""Freeze a file of each stored format: python -m tests.frozen.write tests/frozen/NAME.zip

Add an archive whenever a format changes, and never rewrite one: users still have such files.
Beside the files, `expected.npz` holds what the objects held in memory when they were saved.
"""

import contextlib
import shutil
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import numpy as np

import ensemblemcmc as em
from ensemblemcmc import emcee, flows, gradient, gw
from ensemblemcmc.storage import SafeFile
from tests.fitting.targets import Failing, fit, normal
from tests.gw import cases

START = np.sin(np.arange(24.0) ** 2).reshape(12, 2)
MORE_STEPS = 22
FIT = {"initial": [0.5], "bounds": [(-9, None)], "ess": 100, "walkers": 16}
GW = gw.Settings(n_chains=8, block_draws=30, max_production_blocks=2)
RESULT = {
    "positions": np.stack([START, START**2, -START]),
    "logdensities": np.arange(36, dtype=np.float32).reshape(3, 12),
    "coupled": False,
    "evaluations": 2**40,
    "names": ("mass", r"$\sigma$ (µm)"),
    "required_ess": 12.5,
    "notes": ("One note.",),
    "objections": ("One objection.", "Another."),
    "statistics": {"diverging": np.eye(3, 12, dtype=bool), "depth": np.ones((3, 12, 2), np.int16)},
    "metadata": {
        "plain": [None, True, -(2**70), 0.1, -np.inf, 1 - 2j, "é", b"\0\xff"],
        "nested": {1: (), ("a", 2): {"b": [[], {}]}},
        "scalar": np.float32(0.1),
        "empty": np.empty((0, 3)),
        "text": np.array([["a", "bc"]]),
        "dates": np.array(["2015-09-14"], "M8[D]"),
        "table": np.array([(1, 2.5)], [("count", "i2"), ("value", "f8")]),
    },
}
# What the log probability returns beside itself, and the options of the sampler and its backend.
CHAINS = {
    "plain": (lambda x: (), {}, {}),
    "numbers": (lambda x: (x[0], 3), {"blobs_dtype": [("a", float), ("n", int)]}, {"dtype": "f4"}),
    "strings": (lambda x: (f"é{x[0]:.1f}",), {"blobs_dtype": object}, {"compression": "gzip"}),
    "ragged": (lambda x: ({"a": [1] * int(x[0] > 0)},), {"blobs_dtype": object}, {}),
}


def every_move():
    mean, root = np.array([0.1, 0.2]), np.array([[1.0, 0.0], [0.3, 0.9]])
    moves = [
        em.StretchMove(2.5),
        em.DEMove(sigma=1e-3),
        em.DESnookerMove(1.5),
        em.GaussianReplacementMove(0.25),
        em.WalkMove(4),
        em.KDEMove("silverman"),
        em.RandomWalkMove([0.5, 2.0], "sequential", 2.0),
        em.SliceMove(0.7, 50, [(-20, None), (None, 30)]),
        em.StudentTMove(mean, root),
        em.StudentMixtureMove([mean, -mean], [root, 2 * root]),
        em.CrankNicolsonMove(mean, root, step=0.4),
    ]
    return em.MoveMixture(moves, [1] * len(moves), "cycle")


def new_sampler(name, path=None):
    blobs, options, layout = CHAINS[name]
    backend = path and emcee.backends.HDFBackend(path, name, **layout)
    return emcee.EnsembleSampler(
        *START.shape,
        lambda x: (normal(x), *blobs(x)) if blobs(x) else normal(x),
        **{"backend": backend, "seed": 1, "compile": False} | options,
    )


def chain_content(sampler):
    return {
        "chain": sampler.get_chain(),
        "log_prob": sampler.get_log_prob(),
        "blobs": repr(np.asarray(sampler.get_blobs()).tolist()),
        "accepted": sampler.backend.accepted,
        "generator": sampler.backend.random_state[1],
    }


def state_content(state):
    """It advances the state, which shows that the generator and every move are as they were."""
    return state.snapshot()._asdict() | {"continued": state.sample(MORE_STEPS).positions}


def flow_content(flow):
    arrays = {"parameters": flow.parameters, "location": flow.location, "scale": flow.scale}
    return arrays | {"log_density": flow.log_density(START)}


def result_content(result):
    names = "positions", "logdensities", "evaluations", "converged"
    return {name: getattr(result, name) for name in names}


def nuts(path, density=normal, **options):
    options = {"gradient": np.negative, "bounds": (-9, None), "warmup": 200, "rng": 1} | options
    return gradient.sample(density, START[:2], checkpoint=path, **options)


def write_gradient_checkpoints(folder):
    nuts(folder / "nuts-drawing.h5", draws=10)
    with contextlib.suppress(KeyboardInterrupt):
        nuts(folder / "nuts-warming.h5", Failing(normal, 900, KeyboardInterrupt()))


def write_all(folder):
    """Yields the name and the content of each thing that it saves."""
    state = em.initialize(1, normal, START, move=every_move(), compile=False).step(13)
    state.save(folder / "state.h5")
    yield "state", state_content(state)

    em.Result(**RESULT).save(folder / "result.h5")

    for make in flows.realnvp, flows.spline_flow:
        flow = make(2, 2, hidden=[4], location=[1, -1], scale=[2, 0.5])
        flow = flow.replace(parameters=0.3 * np.sin(np.arange(len(flow.parameters))))
        flow.save(folder / f"{make.__name__}.h5")
        yield make.__name__, flow_content(flow)

    finished = fit(normal, checkpoint=folder / "fit-finished.h5", **FIT)
    yield "fit-finished", result_content(finished)
    for stage, calls in ("searching", 20), ("warming", finished.metadata["warmup_evaluations"] - 9):
        target = Failing(normal, calls, KeyboardInterrupt())
        yield (
            f"fit-{stage}",
            result_content(fit(target, checkpoint=folder / f"fit-{stage}.h5", **FIT)),
        )

    write_gradient_checkpoints(folder)

    for name in CHAINS:
        sampler = new_sampler(name, folder / "chains.h5")
        sampler.run_mcmc(START, 3)
        yield f"chains-{name}", chain_content(sampler)

    sampler = new_sampler("plain", folder / "crashed.h5")
    sampler.run_mcmc(START, 1)
    file = sampler.backend._store.file
    with tempfile.TemporaryDirectory() as crashed:
        with file.claim(), SafeFile(file.path).read():  # a reader keeps commits in the journal
            sampler.run_mcmc(None, 1)
            sampler.run_mcmc(None, 1)
            for path in folder.glob("crashed.h5*"):
                shutil.copy(path, crashed)
        yield "crashed", chain_content(sampler)
        shutil.copytree(crashed, folder, dirs_exist_ok=True)

    run = gw.run(cases.setup(**cases.BLACK_HOLES), GW, outdir=folder, plot=False)
    next(folder.glob("checkpoint-*.h5")).rename(folder / "gw-checkpoint.h5")
    (folder / "timings.json").unlink()  # nothing reads it back
    yield "gw", result_content(run.result)


def main(archive):
    with tempfile.TemporaryDirectory() as name, zipfile.ZipFile(archive, "x") as output:
        folder = Path(name)
        expected = {
            f"{thing}/{key}": value
            for thing, content in write_all(folder)
            for key, value in content.items()
        }
        np.savez(folder / "expected.npz", allow_pickle=False, **expected)
        for path in sorted(folder.iterdir()):
            output.write(path, path.name, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    warnings.simplefilter("ignore", em.ConvergenceWarning)
    main(sys.argv[1])
