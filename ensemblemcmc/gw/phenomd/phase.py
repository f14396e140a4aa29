"""The phase in its three regions: Khan et al. (2016), sections IV and VI."""

import math
from typing import NamedTuple

import numpy as np

from ensemblemcmc.compiling.jit import jitable, jitable_outlined
from ensemblemcmc.gw.phenomd import fits
from ensemblemcmc.gw.phenomd.binary import Binary, Frequency, frequency
from ensemblemcmc.gw.phenomd.fits import fitted
from ensemblemcmc.gw.phenomd.functions import polynomial, polynomial_slope
from ensemblemcmc.targets.dual import Real

PI = math.pi
_INSPIRAL_END = frequency(0.018)
_CONSTANT_3PN = (
    11583231236531 / 4694215680 - 640 / 3 * PI**2 - 6848 / 21 * (np.euler_gamma + math.log(4))
)


class Inspiral(NamedTuple):
    series: tuple[Real, ...]  # the coefficients of v**-5 to v**6
    log: Real  # that of log v
    v_log: Real  # that of v log v


class Intermediate(NamedTuple):
    constant: Real
    linear: Real
    log: Real
    inverse_cube: Real


class Merger(NamedTuple):
    constant: Real
    linear: Real
    inverse: Real
    three_quarters: Real
    arctangent: Real
    centre: Real
    inverse_width: Real


class Phase(NamedTuple):
    inspiral: Inspiral
    intermediate: Intermediate
    merger: Merger
    merger_start: Real
    peak_time: Real  # the slope of the merger's fit, before joining, at the amplitude's peak


@jitable
def phase_at(phase: Phase, at: Frequency) -> Real:
    if at.f < phase.merger_start:
        return early_phase(phase, at)
    return _merger(phase.merger, at.f)


@jitable
def early_phase(phase: Phase, at: Frequency) -> Real:
    """Valid below the merger's start."""
    if at.f < _INSPIRAL_END.f:
        return _inspiral(phase.inspiral, at)
    return _intermediate(phase.intermediate, at)


@jitable_outlined
def new_phase(binary: Binary, peak: Real) -> Phase:
    """Each later region gets the constant and linear terms that join it smoothly to the last."""
    inspiral, scale = _inspiral_terms(binary), 1 / binary.eta
    zero, end = 0 * scale, _INSPIRAL_END
    log, cube = 3 * scale * fitted(fits.BETA2, binary), scale * fitted(fits.BETA3, binary) / -3
    bare = Intermediate(zero, zero, log, cube)
    linear = _inspiral_slope(inspiral, end) - _intermediate_slope(bare, end.f)
    constant = _inspiral(inspiral, end) - _intermediate(bare, end) - linear * end.f
    intermediate = Intermediate(constant, linear, log, cube)

    start = frequency(binary.ringdown / 2)
    terms = (
        -scale * fitted(fits.ALPHA2, binary),
        4 / 3 * scale * fitted(fits.ALPHA3, binary),
        scale * fitted(fits.ALPHA4, binary),
        fitted(fits.ALPHA5, binary) * binary.ringdown,
        1 / binary.damping,
    )
    curved = Merger(zero, zero, *terms)
    linear = _intermediate_slope(intermediate, start.f) - _merger_slope(curved, start.f)
    constant = _intermediate(intermediate, start) - _merger(curved, start.f) - linear * start.f
    peak_time = scale * fitted(fits.ALPHA1, binary) + _merger_slope(curved, peak)
    return Phase(inspiral, intermediate, Merger(constant, linear, *terms), start.f, peak_time)


@jitable
def _inspiral(terms: Inspiral, at: Frequency) -> Real:
    v = at.v
    powers = polynomial(terms.series, v) / (PI * at.f * v * v)
    return powers + (terms.log + terms.v_log * v) * at.log_v


@jitable
def _inspiral_slope(terms: Inspiral, at: Frequency) -> Real:
    v = at.v
    powers = (v * polynomial_slope(terms.series, v) - 5 * polynomial(terms.series, v)) / v**5
    return (powers + terms.log + terms.v_log * v * (1 + at.log_v)) / (3 * at.f)


@jitable
def _intermediate(terms: Intermediate, at: Frequency) -> Real:
    f = at.f
    return (
        terms.constant + terms.linear * f + terms.log * at.log_v + terms.inverse_cube / (f * f * f)
    )


@jitable
def _intermediate_slope(terms: Intermediate, f: Real) -> Real:
    return terms.linear + (terms.log / 3 - 3 * terms.inverse_cube / (f * f * f)) / f


@jitable
def _merger(terms: Merger, f: Real) -> Real:
    powers = terms.inverse / f + terms.three_quarters * math.sqrt(f * math.sqrt(f))
    turn = math.atan((f - terms.centre) * terms.inverse_width)
    return terms.constant + terms.linear * f + powers + terms.arctangent * turn


@jitable
def _merger_slope(terms: Merger, f: Real) -> Real:
    x = (f - terms.centre) * terms.inverse_width
    powers = 0.75 * terms.three_quarters / math.sqrt(math.sqrt(f)) - terms.inverse / (f * f)
    return terms.linear + powers + terms.arctangent * terms.inverse_width / (1 + x * x)


@jitable
def _inspiral_terms(binary: Binary) -> Inspiral:
    """TaylorF2 as in the paper's appendix B, with no 3PN spin-spin term, then four fitted terms."""
    eta, s, a = binary.eta, binary.chi_s, binary.chi_a
    da, eta2, eta3 = binary.delta * a, eta * eta, eta * eta * eta
    p2 = 3715 / 756 + 55 / 9 * eta
    p3 = 113 / 3 * binary.chi_pn - 16 * PI
    p4 = 15293365 / 508032 + 27145 / 504 * eta + 3085 / 72 * eta2
    p4 += (200 * eta - 405 / 8) * a * a - 405 / 4 * da * s + (5 / 2 * eta - 405 / 8) * s * s
    p5 = PI * (38645 / 756 - 65 / 9 * eta) - (732985 / 2268 + 140 / 9 * eta) * da
    p5 += (-732985 / 2268 + 24260 / 81 * eta + 340 / 9 * eta2) * s
    p6 = _CONSTANT_3PN + (2255 / 12 * PI * PI - 15737765635 / 3048192) * eta
    p6 += 76055 / 1728 * eta2 - 127825 / 1296 * eta3 + PI * (2270 / 3 * (da + s) - 520 * eta * s)
    p7 = PI * (77096675 / 254016 + 378515 / 1512 * eta - 74045 / 756 * eta2)
    p7 += (26804935 / 6048 * eta - 1985 / 48 * eta2) * da - 25150083775 / 3048192 * (da + s)
    p7 += (10566655595 / 762048 * eta - 1042165 / 3024 * eta2 + 5345 / 36 * eta3) * s
    scale = 1 / eta
    lead = 3 / 128 * scale
    series = (
        *(lead, 0 * lead, lead * p2, lead * p3, lead * p4, lead * p5, lead * p6, lead * p7),
        scale * fitted(fits.SIGMA1, binary) / PI,
        scale * fitted(fits.SIGMA2, binary) * (3 / 4 * PI ** (-4 / 3)),
        scale * fitted(fits.SIGMA3, binary) * (3 / 5 * PI ** (-5 / 3)),
        scale * fitted(fits.SIGMA4, binary) / (2 * PI * PI),
    )
    return Inspiral(series, 3 * lead * p5, -6848 / 21 * lead)
