import numpy as np
import pytest

import ensemblemcmc as em
from ensemblemcmc import flows

pytestmark = pytest.mark.filterwarnings("ignore::ensemblemcmc.ConvergenceWarning")
SAMPLERS = {
    "imh": (flows.sample_imh, {"warmup": 200}),
    "neutra": (flows.sample_neutra, {"warmup": 30, "fit_steps": 5, "gradient": lambda x: -x}),
}


@pytest.mark.parametrize(("sample", "options"), SAMPLERS.values(), ids=SAMPLERS)
def test_a_stopped_run_keeps_its_draws(sample, options, monkeypatch):
    monkeypatch.setattr("ensemblemcmc.gradient.chains._BLOCK_NUMBERS", 64)
    calls = []

    def run(last_call=None, error=None):
        def density(x):
            calls.append(None)
            if len(calls) == last_call:
                raise error
            return -(x @ x) / 2

        calls.clear()
        return sample(density, [[0.5, -0.5], [-0.5, 0.2]], rng=1, draws=600, **options)

    whole = run()
    last_call = len(calls) - 300
    with pytest.raises(LookupError, match="partial_result") as failure:
        run(last_call, LookupError())
    with pytest.warns(em.ConvergenceWarning, match="KeyboardInterrupt"):
        interrupted = run(last_call, KeyboardInterrupt())
    for result in interrupted, failure.value.partial_result:
        assert result.metadata.keys() == whole.metadata.keys()
        assert result.metadata["warmup_evaluations"] == whole.metadata["warmup_evaluations"]
        assert 100 < len(result.positions) < 600
        np.testing.assert_array_equal(result.positions, whole.positions[: len(result.positions)])
        assert "stopped the run" in result.reasons[0]


@pytest.mark.parametrize(("sample", "options"), SAMPLERS.values(), ids=SAMPLERS)
def test_time_limits_thinning_and_the_bar(sample, options, capsys):
    def run(**more):
        return sample(lambda x: -(x @ x) / 2, np.eye(2), rng=1, **options | more)

    with pytest.warns(em.ConvergenceWarning, match="max_time stopped the run at 0 of 2,000"):
        stopped = run(max_time=0)
    assert stopped.evaluations < 600
    thinned = run(draws=250, thin=2, progress=True)
    assert f"converged: {thinned.evaluations:,} evaluations" in capsys.readouterr().err
    np.testing.assert_array_equal(thinned.positions, run(draws=500).positions[1::2])
    np.testing.assert_array_equal(run(draws=1, thin=500).positions[0], thinned.positions[-1])
    assert thinned.metadata.keys() == stopped.metadata.keys() > {"sampler", "thin", "flow"}


def test_what_is_no_record_of_a_flow_is_refused():
    with pytest.raises(ValueError, match="lacks architecture"):
        flows.Flow.from_record({})
