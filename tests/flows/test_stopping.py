import numpy as np
import pytest

from ensemblemcmc import flows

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
    for result in run(last_call, KeyboardInterrupt()), failure.value.partial_result:
        assert 100 < len(result.positions) < 600
        np.testing.assert_array_equal(result.positions, whole.positions[: len(result.positions)])
        assert "stopped the run" in result.reasons[0]


def test_what_is_no_record_of_a_flow_is_refused():
    with pytest.raises(ValueError, match="lacks architecture"):
        flows.Flow.from_record({})
