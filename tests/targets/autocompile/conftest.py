import functools
import math

import numpy as np
import pytest

from ensemblemcmc.targets.autocompile import Refusal
from ensemblemcmc.targets.autocompile.plan import analyse

ORDINARY = np.random.default_rng(0).uniform(0.1, 0.9, (3, 4))
EDGES = [0.0, 1.0, -1.0, 2.0, -2.5, 27.0, -38.0, 1e-300, 800.0, 1e200, np.inf, -np.inf, np.nan]
AWKWARD = np.concatenate(
    [
        np.random.default_rng(1).normal(0, 2, (20, 4)),
        np.random.default_rng(2).choice(EDGES, (60, 4)),
        [np.where(np.arange(4) == k, edge, ORDINARY[0]) for edge in EDGES for k in range(4)],
    ]
)


@pytest.fixture(scope="session")
def compiled():
    def build(function, *args, **kwargs):
        function = functools.partial(function, **kwargs) if kwargs else function
        plan = analyse(function, args, ORDINARY[0])
        result = plan if isinstance(plan, Refusal) else plan.compile()
        assert not isinstance(result, Refusal), str(result)
        return result

    return build


@pytest.fixture(scope="session")
def compare():
    """Compiled code decides ordinary points, and any point that it decides has Python's value."""

    def run(code, function, label=""):
        assert None not in map(code, ORDINARY), label
        for x in [*ORDINARY, *AWKWARD]:
            if (value := code(x)) is not None:
                with np.errstate(all="ignore"):
                    expected = np.asarray(function(x.copy())).item()
                assert math.isclose(value, expected, rel_tol=1e-9, abs_tol=1e-9), (label, x)

    return run


@pytest.fixture(scope="session")
def check(compiled, compare):
    def run(function, *args, **kwargs):
        compare(compiled(function, *args, **kwargs), lambda x: function(x, *args, **kwargs))

    return run


@pytest.fixture(scope="session")
def refusal():
    def refuse(function, *args):
        result = analyse(function, args, ORDINARY[0])
        assert isinstance(result, Refusal)
        return result

    return refuse
