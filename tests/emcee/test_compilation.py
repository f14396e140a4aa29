import numba
import numpy as np
import pytest

from ensemblemcmc.emcee.backends import HDFBackend
from ensemblemcmc.emcee.moves import MHMove
from tests.emcee.support import assert_same_run, new_sampler, run
from tests.support.ensembles import cloud

SETTINGS = {"centre": 0.0}


def shifted(x, width, *, floor=-1e9):
    return max(-0.5 * np.sum(((x - SETTINGS["centre"]) / width) ** 2), floor)


def named(p, width):
    return -0.5 * (np.sum(p["v"] ** 2) + p["c"] ** 2) / width**2


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (shifted, {"kwargs": {"floor": -1e8}}),
        (named, {"parameter_names": {"v": [0, 1], "c": 2}}),
    ],
)
def test_compiled_and_python_runs_agree(function, options):
    compiled, python = (run(function, 200, args=[2.0], compile=c, **options) for c in (True, False))
    assert compiled.compilation == "compiled"
    np.testing.assert_array_equal(compiled.get_chain(), python.get_chain())
    np.testing.assert_allclose(compiled.get_log_prob(), python.get_log_prob(), rtol=1e-12)


def test_a_long_plan_compiles_and_its_short_remainder_does_too(tmp_path):
    def make(backend):
        return new_sampler(shifted, args=[2.0], compile="auto", backend=backend)

    def take(sampler, steps):
        for _ in sampler.sample(cloud(), iterations=10**6):
            if sampler.iteration == steps:
                return sampler

    assert "too short" in run(shifted, args=[2.0], compile="auto").compilation
    take(make(HDFBackend(tmp_path / "chain.h5")), 8)
    resumed = make(HDFBackend(tmp_path / "chain.h5"))
    resumed.run_mcmc(None, 12)
    assert resumed.compilation == "compiled"
    assert_same_run(resumed, take(make(None), 20))


def test_short_calls_add_up_and_a_resumed_run_compiles_at_the_same_call():
    def calls_until_compiled(resume):
        start, sampler = cloud(512), None
        for call in range(1, 100):
            if resume or not sampler:
                backend = sampler and sampler.backend
                sampler = new_sampler(
                    shifted, (512, 3), args=[2.0], compile="auto", backend=backend
                )
            start = sampler.run_mcmc(start, 50)
            if sampler.compilation == "compiled":
                return call

    calls = calls_until_compiled(resume=False)
    assert calls == calls_until_compiled(resume=True)
    # One call of half that length repays compiling by itself.
    assert (
        run(shifted, 25 * calls, cloud(512), args=[2.0], compile="auto").compilation == "compiled"
    )


def test_edits_between_steps_are_seen(monkeypatch):
    def chain(compile):
        sampler = new_sampler(shifted, args=[2.0], compile=compile)
        for step, _ in enumerate(sampler.sample(cloud(), iterations=30)):
            monkeypatch.setitem(SETTINGS, "centre", 0.1 * step)
            if step == 15:
                sampler.log_prob_fn.args[0] = 5.0
        monkeypatch.setitem(SETTINGS, "centre", 0.0)
        return sampler.get_log_prob()

    np.testing.assert_allclose(chain(True), chain(False), rtol=1e-12)


@pytest.mark.parametrize("edit", [0.5, np.arange(3.0)], ids=["value", "shape"])
def test_edits_by_a_move_are_seen(monkeypatch, edit):
    def chain(compile):
        monkeypatch.setitem(SETTINGS, "centre", 0.0)
        centres = iter([0.0] * 10 + [edit] * 20)

        def propose(coords, random):
            SETTINGS["centre"] = next(centres)
            return coords + random.randn(*coords.shape), np.zeros(len(coords))

        return run(shifted, 30, args=[2.0], moves=MHMove(propose), compile=compile).get_log_prob()

    np.testing.assert_allclose(chain(True), chain(False), rtol=1e-12)


def test_a_numba_function_takes_keywords():
    @numba.njit
    def function(x, width=1.0, centre=0.0):
        return -0.5 * ((x[0] - centre) ** 2 + x[1] ** 2 + x[2] ** 2) / width**2

    sampler = run(function, kwargs={"centre": 1.0})
    assert sampler.compilation == "compiled: a Numba function"
    assert_same_run(sampler, run(lambda x: function.py_func(x, centre=1.0)))


def test_the_line_that_prevents_compiling_is_named():
    def noisy(x):
        print(end="")
        return -0.5 * np.sum(x**2)

    line = noisy.__code__.co_firstlineno + 1
    assert f"line {line}" in run(noisy, 4000, compile="auto").compilation
