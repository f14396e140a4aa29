import pickle

import numpy as np
import pytest


@pytest.mark.parametrize(("coupled", "noun"), [(True, "walkers"), (False, "chains")])
def test_a_good_run_says_what_it_holds(make_result, coupled, noun):
    result = make_result(coupled=coupled, notes="Walker 3 was rescued.")
    assert result.converged is True
    assert result.reasons == ()
    lines = repr(result).splitlines()
    assert lines[0] == f"Result: 500 draws of 8 {noun}, 12,345 evaluations"
    assert lines[1] == "3 parameters: slope, time and strain"
    assert lines[2].startswith("Converged")
    assert lines[3] == "Note: Walker 3 was rescued."


def test_the_sampler_can_withhold_convergence(make_result):
    result = make_result(objections=["7 transitions diverged."])
    assert result.verdict.converged
    assert result.converged is False
    assert result.reasons == ("7 transitions diverged.",)
    for text in repr(result), str(result.summary()):
        assert "NOT CONVERGED" in text
        assert "7 transitions diverged." in text


def test_too_few_effective_samples_are_explained(make_result):
    result = make_result(required_ess=20_000)
    assert not result.converged
    assert "below 20,000" in result.reasons[0]
    assert result.replace(required_ess=1000).converged


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("walkers", [1, 8])
@pytest.mark.parametrize("draws", [0, 1, 3, 4, 5, 19])
def test_a_run_that_was_cut_short_is_still_a_result(make_result, draws, walkers):
    result = make_result(draws, walkers)
    assert not result.converged
    assert "too few to judge" in repr(result)
    assert "too few to judge" in str(result.summary())
    assert result.samples.shape == (draws * walkers, 3)


def test_draws_by_name(make_result):
    result = make_result()
    np.testing.assert_array_equal(result["time"], result.samples[:, 1])
    assert "time" in result
    assert "mass" not in result
    with pytest.raises(KeyError, match="'slope', 'time' and 'strain'"):
        result["mass"]
    assert make_result(names=None).names == ("x0", "x1", "x2")


def test_arrays_are_shared_but_cannot_be_changed_under_the_verdict(make_result):
    positions = np.zeros((500, 8, 3))
    result = make_result(positions=positions)
    assert np.shares_memory(result.positions, positions)
    assert positions.flags.writeable
    with pytest.raises(ValueError, match="read-only"):
        result.samples[:, 0] = 1


def test_a_result_can_be_sent_between_processes(make_result):
    result = make_result(statistics={"n_steps": np.ones((500, 8), int)})
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positions": np.zeros((500, 3))}, "draws, walkers or chains, dim"),
        ({"logdensities": np.zeros((8, 500))}, "logdensities must have shape"),
        ({"statistics": {"energy": np.zeros(500)}}, "energy must have shape"),
        ({"names": ["a", "b"]}, "each of 3 parameters"),
        ({"names": ["a", "b", "a"]}, "'a' is repeated"),
        ({"required_ess": np.nan}, "required_ess must be finite"),
    ],
)
def test_bad_arguments_are_named(make_result, options, message):
    with pytest.raises(ValueError, match=message):
        make_result(**options)
