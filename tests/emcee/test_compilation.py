import math

import numba
import numpy as np
import pytest

from ensemblemcmc.emcee.backends import HDFBackend
from ensemblemcmc.emcee.moves import MHMove, StretchMove
from ensemblemcmc.targets.autocompile import MINIMUM_EVALUATIONS
from tests.emcee.support import assert_same_run, new_sampler, run
from tests.support.ensembles import cloud

SETTINGS = {"centre": 0.0}


def shifted(x, width, *, floor=-1e9):
    return max(-0.5 * np.sum(((x - SETTINGS["centre"]) / width) ** 2), floor)


class OwnPropose(StretchMove):
    def propose(self, model, state):
        return super().propose(model, state)


def named(p, width):
    return -0.5 * (np.sum(p["v"] ** 2) + p["c"] ** 2) / width**2


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (shifted, {"kwargs": {"floor": -1e8}}),
        (shifted, {"moves": OwnPropose()}),
        (named, {"parameter_names": {"v": [0, 1], "c": 2}}),
    ],
)
def test_compiled_and_python_runs_agree(function, options):
    compiled, python = (run(function, 200, args=[2.0], compile=c, **options) for c in (True, False))
    assert compiled.compilation == "compiled"
    np.testing.assert_array_equal(compiled.get_chain(), python.get_chain())
    np.testing.assert_allclose(compiled.get_log_prob(), python.get_log_prob(), rtol=1e-12)


@pytest.mark.parametrize("moves", [None, OwnPropose()])
def test_the_short_remainder_of_a_compiled_run_is_compiled(tmp_path, moves):
    def sampler(steps, compile, backend=None):
        made = new_sampler(shifted, args=[2.0], compile=compile, moves=moves, backend=backend)
        made.run_mcmc(None if made.iteration else cloud(), steps)
        return made

    assert "too short" in sampler(20, "auto").compilation
    sampler(8, True, HDFBackend(tmp_path / "chain.h5"))
    resumed = sampler(12, "auto", HDFBackend(tmp_path / "chain.h5"))
    assert resumed.compilation == "compiled"
    assert_same_run(resumed, sampler(20, True))


def test_a_loop_compiles_for_the_steps_taken_and_not_for_those_promised():
    sampler = new_sampler(shifted, (64, 3), args=[2.0], compile="auto")
    for _ in sampler.sample(cloud(64), iterations=10**5):
        if sampler.compilation == "compiled":
            break
    assert MINIMUM_EVALUATIONS / 64 < sampler.iteration < 10**4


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


def tempered(x, power, shift=0.0):
    return -0.5 * power * ((x[0] - shift) ** 2 + x[1] ** 2 + x[2] ** 2)


@pytest.mark.parametrize("function", [tempered, numba.njit(tempered)], ids=["plain", "numba"])
@pytest.mark.parametrize("moves", [None, OwnPropose()])
def test_arguments_may_be_replaced_at_every_step(function, moves):
    sampler = new_sampler(function, args=(1.0,), kwargs={"shift": 0.0}, compile=True, moves=moves)
    wrapper, before, steppers = sampler.log_prob_fn, cloud(), set()
    for step, state in enumerate(sampler.sample(before, iterations=10)):
        moved = (state.coords != before).any(axis=1)
        expected = [tempered(x, *wrapper.args, **wrapper.kwargs) for x in state.coords[moved]]
        np.testing.assert_allclose(state.log_prob[moved], expected, rtol=1e-12)
        assert moved.any()
        assert sampler.compilation.startswith("compiled")
        wrapper.args, wrapper.kwargs, before = (0.9**step,), {"shift": step / 99}, state.coords
        steppers.add(sampler._wiring._stepper[2])
    assert len(steppers) == 1


def test_a_moves_own_evaluations_are_pythons_in_all_but_speed():
    def fragile(x, power):
        return tempered(x, power) + 0 * math.log(9 - x[0]) + 0 * np.log(9 - x[1])

    class Probing(StretchMove):
        def propose(self, model, state):
            compute, coords = model.compute_log_prob_fn, state.coords
            for power in 2.0, 3, 1.0:
                sampler.log_prob_fn.args = [power]
                for points in coords[:3], coords.tolist(), np.tile(coords, (2, 1)):
                    expected = [tempered(x, power) for x in points]
                    np.testing.assert_allclose(compute(points)[0], expected, rtol=1e-12)
            with pytest.raises(ValueError, match=r"(?s)domain.*at position"):
                compute(np.array([[10.0, 0, 0]]))
            with np.errstate(invalid="ignore"), pytest.raises(ValueError, match="nan_policy"):
                compute(np.array([[0, 10.0, 0]]))
            with pytest.raises(ValueError, match="infinite or NaN"):
                compute(coords * np.inf)
            return super().propose(model, state)

    sampler = new_sampler(fragile, args=[1.0], compile=True, moves=Probing())
    sampler.run_mcmc(cloud(), 1)
    assert sampler.compilation == "compiled"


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
