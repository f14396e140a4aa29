import contextlib

import numpy as np
import pytest

import ensemblemcmc as em
from ensemblemcmc import gradient
from ensemblemcmc.storage import FormatError
from tests.gradient.models import (
    BATCHED_SKEWED,
    SKEWED,
    assert_same_draws,
    normal,
    python_normal,
    python_slope,
)

pytestmark = pytest.mark.filterwarnings("ignore::ensemblemcmc.ConvergenceWarning")
BRIEF = {"warmup": 60, "draws": 20}
RUNS = {
    "nuts": (SKEWED, {}),
    "low rank": (normal(np.ones(50), 0.9), {"thin": 3}),
    "batched": (BATCHED_SKEWED, {"kernel": gradient.HMC()}),
    "momentum": (SKEWED, {"kernel": gradient.UnderdampedLangevin()}),
    "no gradient": (SKEWED, {"kernel": gradient.RandomWalk()}),
    "transformed": (normal([1, 9]), {"transformation": gradient.Diagonal([2, 5], [1, 1])}),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.h5"


def assert_same(first, second):
    assert_same_draws(first, second)
    assert (first.evaluations, first.notes) == (second.evaluations, second.notes)
    assert (first.objections, first.metadata) == (second.objections, second.metadata)


@pytest.mark.parametrize(("case", "options"), RUNS.values(), ids=RUNS)
def test_a_run_stopped_after_every_few_steps_is_the_unbroken_one(case, options, path, monkeypatch):
    """The clock counts blocks, and the stops fall within windows and at their ends."""
    whole, options = case.sample(**BRIEF, **options), BRIEF | options
    monkeypatch.setattr("ensemblemcmc.gradient.chains._BLOCK_NUMBERS", 3 * len(case.mean))
    clock = type("Clock", (), {"monotonic": iter(range(10**6)).__next__})
    for module in "run", "sampling":
        monkeypatch.setattr(f"ensemblemcmc.gradient.{module}.time", clock)
    parts = [case.sample(checkpoint=path, max_time=4, **options)]
    while len(parts[-1].positions) < BRIEF["draws"]:
        assert "max_time stopped the run" in parts[-1].reasons[0]
        parts.append(case.sample(chains=2, rng=None, checkpoint=path, max_time=4, **options))
    assert len(parts) > 5
    assert_same(parts[-1], whole)


def in_python(density=python_normal, dim=2, **options):
    options = BRIEF | {"gradient": python_slope, "rng": 1} | options
    return gradient.sample(density, np.full((2, dim), 0.5), **options)


@pytest.mark.parametrize("share", [0.2, 0.5, 0.97])
@pytest.mark.parametrize("error", [KeyboardInterrupt, LookupError])
def test_an_exception_loses_only_its_block(share, error, path, monkeypatch):
    monkeypatch.setattr("ensemblemcmc.gradient.chains._BLOCK_NUMBERS", 8)
    whole, calls = in_python(), []

    def density(x):
        calls.append(None)
        if len(calls) == int(share * whole.evaluations):
            raise error
        return python_normal(x)

    with contextlib.suppress(error):
        assert len(in_python(density, checkpoint=path).positions) < BRIEF["draws"]
    assert_same(in_python(density, checkpoint=path), whole)
    assert len(calls) < whole.evaluations + 200


def test_a_finished_checkpoint_gives_more_or_fewer_draws(path):
    SKEWED.sample(checkpoint=path, **BRIEF)
    for draws in 20, 50, 50:
        assert_same(
            SKEWED.sample(checkpoint=path, warmup=60, draws=draws),
            SKEWED.sample(warmup=60, draws=draws),
        )
    content = path.read_bytes()
    assert_same_draws(SKEWED.sample(checkpoint=path, **BRIEF), SKEWED.sample(**BRIEF))
    assert path.read_bytes() == content


def test_max_time_warns_and_returns_what_there_is():
    with pytest.warns(em.ConvergenceWarning, match="max_time stopped the run at 0 of 2,000"):
        result = SKEWED.sample(max_time=0)
    assert result.positions.shape == (0, 4, 3)
    assert not result.converged
    with pytest.raises(ValueError, match="max_time must be at least 0"):
        SKEWED.sample(max_time=-1)


def test_another_run_or_file_is_refused_and_left_alone(path):
    result = in_python(checkpoint=path)
    content, edge = path.read_bytes(), result.positions[..., 0].max() - 1e-3
    for change, message in [
        ({"density": lambda x: python_normal(x) + 1}, "another log density"),
        ({"density": lambda x: python_normal(x) - (x[0] > edge)}, "another log density"),
        ({"dim": 3}, "2 parameters, not 3"),
        ({"bounds": (-9, 9)}, "bounds="),
        ({"kernel": gradient.NUTS(max_depth=3)}, "kernel=NUTS.*max_depth=10"),
        ({"adaptation": gradient.FisherDiagonal()}, "adaptation=FisherLowRank"),
        ({"warmup": 61}, "warmup=60, not 61"),
        ({"thin": 2}, "thin=1, not 2"),
        ({"transformation": gradient.Diagonal([2, 2])}, "another transformation"),
    ]:
        with pytest.raises(ValueError, match=message):
            in_python(checkpoint=path, **change)
    assert path.read_bytes() == content
    result.save(path.with_name("result.h5"))
    with pytest.raises(FormatError, match="holds 'result'"):
        in_python(checkpoint=path.with_name("result.h5"))


def test_rounding_is_not_taken_for_another_density(path):
    case = normal([1e-3, 1e-3], 0.9, mean=1e9)
    assert_same(case.sample(checkpoint=path, **BRIEF), case.sample(checkpoint=path, **BRIEF))
