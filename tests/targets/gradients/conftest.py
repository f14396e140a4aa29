import numpy as np
import pytest

from ensemblemcmc.targets.gradients.factory import as_differentiable


@pytest.fixture(scope="session")
def check_trace():
    """Trace at the first position. At each, compare with the function and its differences."""

    def check(function, positions, args=()):
        positions = np.array(positions, float, ndmin=2)
        target = as_differentiable(function, args, "traced", positions[:1])
        target._fallback = None  # or Python could cover up a fault of the compiled code
        for position in positions:
            value, gradient = target(position)
            assert value == pytest.approx(function(position.copy(), *args), rel=1e-12, abs=1e-12)
            if np.isfinite(value):
                steps = 1e-6 * np.eye(len(position))
                rises = [
                    function(position + h, *args) - function(position - h, *args) for h in steps
                ]
                np.testing.assert_allclose(
                    gradient, np.ravel(rises) / 2e-6, rtol=1e-5, atol=max(1e-6, 1e-9 * abs(value))
                )
        return target

    return check
