"""Sources that several tests share, and LALSimulation's waveform as the outside truth."""

import functools
import json
from pathlib import Path

import numpy as np
import pytest

from ensemblemcmc import gw
from ensemblemcmc.gw.parameters import derived

FOLDER = Path(__file__).parents[3] / "shared" / "data" / "gw"
REFERENCES = "bns_1p4_1p4", "bns_1p35_1p25", "bbh_55_spinning"
WIDE = {"spin_min": -0.9, "spin_max": 0.9}
#: A short signal that reaches every region of the waveform.
BLACK_HOLES = {"mass1": 36, "mass2": 22, "spin1z": 0.3, "spin2z": -0.5, "target_snr": 20, **WIDE}

_prepare = functools.cache(gw.prepare)


@functools.cache
def reference(name):
    if not FOLDER.exists():
        pytest.skip(f"the reference posteriors are not in {FOLDER}")
    return json.loads((FOLDER / f"{name}.json").read_text())


@functools.cache
def reference_setup(name):
    given = reference(name)["problem"]
    spin_min, spin_max = given["priors_uniform"]["spin1z"]
    names = "mass1", "mass2", "spin1z", "spin2z", "target_snr"
    return setup(**{name: given[name] for name in names}, spin_min=spin_min, spin_max=spin_max)


def setup(**fields):
    """Equal problems share one, however they are spelled."""
    return _prepare(gw.Problem(**fields))


@functools.cache
def black_hole_run(seed=gw.Settings.seed):
    return gw.run(setup(**BLACK_HOLES), gw.Settings(seed=seed))


def lal_waveform(frequencies, parameters, distance, f_ref, phase=0.0):
    import lal
    import lalsimulation

    m1, m2, _ = derived(parameters)
    sequence = lal.CreateREAL8Vector(len(frequencies))
    sequence.data = frequencies
    source = m1 * lal.MSUN_SI, m2 * lal.MSUN_SI, *parameters[2:], distance * 1e6 * lal.PC_SI
    series = lalsimulation.SimIMRPhenomDFrequencySequence(
        sequence, phase, f_ref, *source, None, lalsimulation.NoNRT_V
    )
    return np.where(frequencies * (m1 + m2) * lal.MTSUN_SI <= 0.2, series.data.data, 0)
