"""The whole waveform of one source, at frequencies in hertz.

The strain is `leading_amplitude(f, distance) * amplitude * exp(-i phase)`, and zero past the
cutoff. As in LALSimulation, the phase is zero at the reference frequency and the amplitude peaks
near time zero.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.compiling.jit import jit, jitable, jitable_outlined
from ensemblemcmc.gw.phenomd.amplitude import (
    Amplitude,
    amplitude_at,
    early_amplitude,
    new_amplitude,
)
from ensemblemcmc.gw.phenomd.binary import Frequency, frequency, new_binary
from ensemblemcmc.gw.phenomd.phase import Phase, early_phase, new_phase, phase_at
from ensemblemcmc.targets.dual import Real, value

SOLAR_MASS = 4.925490947641267e-6  # seconds
MEGAPARSEC = 3.085677581491367e22 / 299792458.0  # seconds
CUTOFF = 0.2  # the model ends at this frequency, in units of the total mass


class Source(NamedTuple):
    """Unlike eta, delta leaves the waveform smooth at equal masses."""

    chirp_mass: Real  # solar masses
    delta: Real  # (m1 - m2) / (m1 + m2)
    spin1: Real
    spin2: Real


class Model(NamedTuple):
    """All of a source's waveform that does not depend on the frequency."""

    mass: Frequency  # the factors that take a frequency from hertz to units of the total mass
    strength: Real
    amplitude: Amplitude
    phase: Phase
    phase_offset: Real


@jitable_outlined
def new_model(source: Source, f_ref: float) -> Model:
    binary = new_binary(source.delta, source.spin1, source.spin2)
    amplitude = new_amplitude(binary)
    phase = new_phase(binary, amplitude.peak)
    seconds = SOLAR_MASS * source.chirp_mass * binary.eta**-0.6
    root = seconds ** (1 / 3)
    mass = Frequency(seconds, root, math.log(root))
    reference = _rescaled(mass, frequency(f_ref))
    offset = phase_at(phase, reference) - phase.peak_time * reference.f
    return Model(mass, source.chirp_mass ** (5 / 6), amplitude, phase, offset)


@jitable
def evaluate(model: Model, hertz: Frequency) -> tuple[Real, Real]:
    """The amplitude, continued past the cutoff, and the phase."""
    at = _rescaled(model.mass, hertz)
    return _finished(model, at, amplitude_at(model.amplitude, at), phase_at(model.phase, at))


@jitable
def evaluate_early(model: Model, hertz: Frequency) -> tuple[Real, Real]:
    """The same below `early_end`, where it calls no library function and so vectorises."""
    at = _rescaled(model.mass, hertz)
    return _finished(model, at, early_amplitude(model.amplitude, at), early_phase(model.phase, at))


@jitable
def early_end(model: Model) -> float:
    return min(value(model.amplitude.peak), value(model.phase.merger_start)) / value(model.mass.f)


@jitable
def cutoff(model: Model) -> float:
    return CUTOFF / value(model.mass.f)


@jitable
def _rescaled(mass: Frequency, hertz: Frequency) -> Frequency:
    return Frequency(mass.f * hertz.f, mass.v * hertz.v, mass.log_v + hertz.log_v)


@jitable
def _finished(model: Model, at: Frequency, amplitude: Real, phase: Real) -> tuple[Real, Real]:
    return model.strength * amplitude, phase - model.phase.peak_time * at.f - model.phase_offset


@jitable
def tabulated(hertz: Frequency, k: int) -> Frequency:
    """Entry `k` of what `tabulate` returns."""
    return Frequency(hertz.f[k], hertz.v[k], hertz.log_v[k])


def tabulate(frequencies: ArrayLike) -> Frequency:
    f = np.array(frequencies, np.float64)
    v = np.cbrt(math.pi * f)
    return Frequency(f, v, np.log(v))


def end_frequency(chirp_mass: float, eta: float) -> float:
    """In Hz. The waveform is zero above it."""
    return CUTOFF * eta**0.6 / (chirp_mass * SOLAR_MASS)


def leading_amplitude(hertz: Frequency, distance: float) -> np.ndarray:
    """That of the plus polarisation, face on, for a chirp mass of one Sun and a distance in Mpc."""
    scale = math.sqrt(5 * math.pi / 24) * SOLAR_MASS ** (5 / 6) / (distance * MEGAPARSEC)
    return scale / (math.pi * hertz.f * np.sqrt(hertz.v))


def amplitude_and_phase(source: Source, f_ref: float, hertz: Frequency) -> np.ndarray:
    """`evaluate` at ascending tabulated frequencies, with shape (2, frequencies)."""
    out = np.empty((2, len(hertz.f)))
    _fill(source, float(f_ref), hertz, out[0], out[1])
    return out


@jit
def _fill(
    source: Source, f_ref: float, hertz: Frequency, amplitudes: np.ndarray, phases: np.ndarray
) -> None:
    model = new_model(source, f_ref)
    early = count_below(hertz.f, early_end(model))
    for k in range(early):
        amplitudes[k], phases[k] = evaluate_early(model, tabulated(hertz, k))
    for k in range(early, len(phases)):
        amplitudes[k], phases[k] = evaluate(model, tabulated(hertz, k))


@jitable
def count_below(ascending: np.ndarray, limit: float) -> int:
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ascending[middle] < limit else (low, middle)
    return low
