"""A script written for emcee. `test_libraries.py` runs it, and judges its report."""

import json
import multiprocessing
import pickle
import sys
from pathlib import Path

import emcee
import numpy as np

X, NOISE = np.linspace(-1, 1, 20), 0.3
Y = 2 * X + 1 + NOISE * np.random.default_rng(0).normal(size=20)
START = [2, 1] + 0.05 * np.random.default_rng(1).normal(size=(16, 2))


def line(x, slope, intercept):
    return slope * x + intercept


def log_prob(theta, y):
    return -0.5 * np.sum(((y - line(X, *theta)) / NOISE) ** 2), theta[0], theta[1]


def name_of_emcee():
    return emcee.__name__


def summary(samples, sampler):
    mean, sd = np.mean(samples, axis=0).tolist(), np.std(samples, axis=0).tolist()
    return {"mean": mean, "sd": sd, "sampler": type(sampler).__module__}


def use_lmfit():
    import lmfit

    def fit(steps, **options):
        def residuals(p):
            return (Y - line(X, p["slope"].value, p["intercept"].value)) / NOISE

        minimizer = lmfit.Minimizer(residuals, lmfit.create_params(slope=2, intercept=1), **options)
        result = minimizer.emcee(steps=steps, nwalkers=16, pos=START, seed=1, progress=False)
        return minimizer.sampler, result

    sampler, result = fit(400)
    report = summary(result.chain[50:].reshape(-1, 2), sampler)
    report["repeats"] = bool((fit(5)[1].chain == result.chain[:5]).all())
    aborted = fit(50, iter_cb=lambda p, calls, *_: calls > 16 * 6 + 8)[0]
    return report | {"aborted_after": len(aborted.get_chain())}


def use_bilby():
    import bilby
    import dill

    def fit(steps):
        likelihood = bilby.likelihood.GaussianLikelihood(X, Y, line, NOISE)
        priors = {name: bilby.prior.Uniform(0, 4, name) for name in ("slope", "intercept")}
        options = {"nwalkers": 16, "iterations": steps, "nburn": 50, "pos0": START, "save": False}
        return bilby.run_sampler(likelihood, priors, sampler="emcee", verbose=False, **options)

    first, result = fit(100), fit(400)
    sampler = dill.loads(next(Path().rglob("sampler.pickle")).read_bytes())
    kept = bool((result.walkers[:, :100] == first.walkers).all())
    return summary(result.samples, sampler) | {"steps": sampler.iteration, "kept_first_part": kept}


def use_arviz(sampler):
    import arviz

    data = arviz.from_emcee(sampler, ["m", "b"], arg_names=["y"], blob_names=["first", "second"])

    def is_the_slope(values):
        return np.array_equal(values.transpose("draw", "chain"), sampler.get_chain()[..., 0])

    return {
        "sampler": is_the_slope(data.posterior["m"]),
        "backend": is_the_slope(arviz.from_emcee(sampler.backend).posterior["var_0"]),
        "blobs": is_the_slope(data.log_likelihood["first"]),
        "data": np.array_equal(data.observed_data["y"], Y),
    }


def use_corner(sampler):
    import arviz
    import corner

    # With ArviZ 1, corner takes no sampler, not even the original's.
    data = sampler if arviz.__version__.startswith("0.") else arviz.from_emcee(sampler)
    return len(corner.corner(data).axes)


def original_modules():
    import emcee.interruptible_pool
    import emcee.moves.de_snooker
    import emcee.mpi_pool
    import emcee.ptsampler
    import emcee.utils

    assert emcee.utils.sample_ball([0, 0], [1, 1], 4).shape == (4, 2)
    modules = [module for name, module in sys.modules.items() if name.split(".")[0] == "emcee"]
    return [module.__file__ for module in modules if "ensemblemcmc" not in module.__file__]


if __name__ == "__main__":
    import support

    np.random.seed(0)  # noqa: NPY002
    design = np.column_stack([X, np.ones_like(X)])
    exact_sd = NOISE * np.sqrt(np.linalg.inv(design.T @ design).diagonal())
    sampler = emcee.EnsembleSampler(16, 2, log_prob, args=[Y])
    sampler.run_mcmc(START, 30)
    unpickled = pickle.loads(Path("original.pickle").read_bytes())
    unpickled.run_mcmc(None, 5)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        worker = pool.apply(name_of_emcee)
    report = {
        "arguments": sys.argv[1:],
        "neighbour": support.__name__,
        "worker": worker,
        "unpickled": [type(unpickled).__module__, unpickled.iteration],
        "exact": {"mean": np.polyfit(X, Y, 1).tolist(), "sd": exact_sd.tolist()},
        "lmfit": use_lmfit(),
        "bilby": use_bilby(),
        "arviz": use_arviz(sampler),
        "corner_axes": use_corner(sampler),
        "modules": original_modules(),
    }
    Path("report.json").write_text(json.dumps(report))
    backend = emcee.backends.HDFBackend("kept.h5")
    kept = emcee.EnsembleSampler(16, 2, log_prob, args=[Y], backend=backend).sample(
        START, iterations=9
    )
    next(kept), next(kept), next(kept)
