import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ensemblemcmc import gw
from ensemblemcmc.gw.parameters import from_components
from ensemblemcmc.gw.phenomd.functions import cos_and_sin
from ensemblemcmc.gw.phenomd.ringdown_table import SERIES
from tests.gw.cases import lal_waveform

SPINS = st.floats(-0.99, 0.99)


@settings(max_examples=300)
@given(st.floats(0.3, 2.5), st.floats(1, 18), SPINS, SPINS, st.floats(5, 120))
@example(0.447, 1.0, 0.0, 0.0, 10.0)
@example(2.0, 18.0, 0.99, 0.99, 10.0)
@example(2.0, 18.0, -0.99, -0.99, 10.0)
def test_matches_lalsimulation(log_mass, ratio, spin1, spin2, f_ref):
    total = 10**log_mass
    parameters = from_components(total * ratio / (1 + ratio), total / (1 + ratio), spin1, spin2)
    f = np.geomspace(10, 5e4 / total, 2000)
    ours = gw.waveform(f, parameters, 400.0, f_ref=f_ref)
    theirs = lal_waveform(f, parameters, 400.0, f_ref)
    # Under white noise, and with neither time nor phase maximised over.
    a, b = (np.sqrt(f) * h / np.linalg.norm(np.sqrt(f) * h) for h in (ours, theirs))
    assert np.linalg.norm(a - b) ** 2 / 2 < 1e-8
    assert np.linalg.norm(ours) == pytest.approx(np.linalg.norm(theirs), rel=1e-5, abs=0)
    np.testing.assert_allclose(ours, theirs, rtol=2e-3)  # the faint ringdown too


@given(st.floats(-1e6, 1e6))
def test_cosine_and_sine_are_as_good_as_the_angle(angle):
    tolerance = 2e-15 + 4e-16 * abs(angle)
    np.testing.assert_allclose(cos_and_sin(angle), (np.cos(angle), np.sin(angle)), 0, tolerance)


def test_the_ringdown_table_is_what_its_script_writes():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "ringdown_table.py"))
    series, error = script["fitted_series"]()
    np.testing.assert_allclose(SERIES, series, rtol=0, atol=1e-10)
    assert error < 1e-7
    # Leaver's mode of a Schwarzschild black hole.
    at_rest = np.polynomial.chebyshev.chebval(np.sqrt(2) - 1, SERIES) * 4 * np.pi
    np.testing.assert_allclose(at_rest, [0.747343, 0.177925], rtol=0, atol=1.5e-6)


@pytest.mark.parametrize(
    ("f", "parameters", "message"),
    [
        ([30, 20], [10, 0.2, 0, 0], "ascending"),
        ([0, 20], [10, 0.2, 0, 0], "positive"),
        ([20, 30], [10, 0.3, 0, 0], "eta <= 0.25"),
        ([20, 30], [10, 0.2, 1.1, 0], "spins within"),
        ([20, 30], [10, 0.2], "last axis"),
    ],
)
def test_impossible_arguments_are_refused(f, parameters, message):
    with pytest.raises(ValueError, match=message):
        gw.waveform(f, parameters, 100, f_ref=20)
