"""The amplitude as a multiple of its leading order: Khan et al. (2016), sections V and VI."""

import math
from typing import NamedTuple

from ensemblemcmc.compiling.jit import jitable, jitable_outlined
from ensemblemcmc.gw.phenomd import fits
from ensemblemcmc.gw.phenomd.binary import Binary, Frequency
from ensemblemcmc.gw.phenomd.fits import fitted
from ensemblemcmc.gw.phenomd.functions import polynomial, polynomial_slope
from ensemblemcmc.targets.dual import Real

PI = math.pi
_INSPIRAL_END = 0.014
_INSPIRAL_END_V = (PI * _INSPIRAL_END) ** (1 / 3)


class Lorentzian(NamedTuple):
    height: Real
    centre: Real
    inverse_width: Real
    decay: Real


class Amplitude(NamedTuple):
    inspiral: tuple[Real, ...]  # the coefficients of v**2 to v**9
    bridge: tuple[Real, ...]  # a quartic on [-1, 1], which stands for the span up to the peak
    bridge_scale: Real
    peak: Real
    ringdown: Lorentzian


@jitable
def amplitude_at(amplitude: Amplitude, at: Frequency) -> Real:
    if at.f < amplitude.peak:
        return early_amplitude(amplitude, at)
    return _ringdown(amplitude.ringdown, at.f)[0]


@jitable
def early_amplitude(amplitude: Amplitude, at: Frequency) -> Real:
    """Valid below the peak."""
    if at.f < _INSPIRAL_END:
        return 1 + at.v * at.v * polynomial(amplitude.inspiral, at.v)
    return polynomial(amplitude.bridge, (at.f - _INSPIRAL_END) * amplitude.bridge_scale - 1)


@jitable_outlined
def new_amplitude(binary: Binary) -> Amplitude:
    width, decay = fitted(fits.GAMMA3, binary) * binary.damping, fitted(fits.GAMMA2, binary)
    ringdown = Lorentzian(fitted(fits.GAMMA1, binary) / width, binary.ringdown, 1 / width, decay)
    root = math.sqrt(1 - decay * decay) if decay < 1 else 0.0
    peak = abs(binary.ringdown + width * (root - 1) / decay)
    inspiral, v, half_span = _inspiral_series(binary), _INSPIRAL_END_V, (peak - _INSPIRAL_END) / 2
    series = polynomial(inspiral, v)
    first_slope = v**2 * (2 * series + v * polynomial_slope(inspiral, v)) / (3 * _INSPIRAL_END)
    last, last_slope = _ringdown(ringdown, peak)
    bridge = _quartic(
        (1 + v * v * series, fitted(fits.V2, binary), last),
        (first_slope * half_span, last_slope * half_span),
    )
    return Amplitude(inspiral, bridge, 1 / half_span, peak, ringdown)


@jitable
def _ringdown(shape: Lorentzian, f: Real) -> tuple[Real, Real]:
    """The value and the slope."""
    x = (f - shape.centre) * shape.inverse_width
    height = shape.height * math.exp(-shape.decay * x) / (1 + x * x)
    return height, -height * shape.inverse_width * (shape.decay + 2 * x / (1 + x * x))


@jitable
def _quartic(values: tuple[Real, Real, Real], slopes: tuple[Real, Real]) -> tuple[Real, ...]:
    """The one with these values at -1, 0 and 1, and these slopes at -1 and 1."""
    first, middle, last = values
    even, odd = (last + first) / 2 - middle, (last - first) / 2
    cubic = ((slopes[1] + slopes[0]) / 2 - odd) / 2
    quartic = (slopes[1] - slopes[0]) / 4 - even
    return middle, odd - cubic, even - quartic, cubic, quartic


@jitable
def _inspiral_series(binary: Binary) -> tuple[Real, ...]:
    """The re-expanded TaylorF2 amplitude of the paper's appendix B, then three fitted terms."""
    eta, s, a = binary.eta, binary.chi_s, binary.chi_a
    da, eta2 = binary.delta * a, eta * eta
    a2 = -323 / 224 + 451 / 168 * eta
    a3 = 27 / 8 * da + (27 / 8 - 11 / 6 * eta) * s
    a4 = -27312085 / 8128512 - 1975055 / 338688 * eta + 105271 / 24192 * eta2
    a4 += (8 * eta - 81 / 32) * a * a - 81 / 16 * da * s + (17 / 8 * eta - 81 / 32) * s * s
    a5 = 85 * PI / 64 * (4 * eta - 1) + (285197 / 16128 - 1579 / 4032 * eta) * da
    a5 += (285197 / 16128 - 15317 / 672 * eta - 2227 / 1008 * eta2) * s
    a6 = -177520268561 / 8583708672 + (545384828789 / 5007163392 - 205 * PI * PI / 48) * eta
    a6 += (34473079 / 6386688 * eta - 3248849057 / 178827264) * eta2
    a6 += (1614569 / 64512 - 1873643 / 16128 * eta + 2167 / 42 * eta2) * a * a
    a6 += (1614569 / 64512 - 61391 / 1344 * eta + 57451 / 4032 * eta2) * s * s
    a6 += (1614569 / 32256 - 165961 / 2688 * eta) * da * s
    a6 += PI * (31 / 12 * (da + s) - 7 / 3 * eta * s)
    a7 = fitted(fits.RHO1, binary) * PI ** (-7 / 3)
    a8 = fitted(fits.RHO2, binary) * PI ** (-8 / 3)
    return a2, a3, a4, a5, a6, a7, a8, fitted(fits.RHO3, binary) * PI**-3.0
