"""A binary in units of its total mass, its remnant, and frequencies in the same units."""

import math
from typing import NamedTuple

from ensemblemcmc.compiling.jit import jitable, jitable_outlined
from ensemblemcmc.gw.phenomd.functions import polynomial
from ensemblemcmc.gw.phenomd.ringdown_table import SERIES
from ensemblemcmc.targets.dual import Real

# Husa et al. (2016), section III, at the precision released in LALSimulation.
_ORBITAL_SPIN = 0.0, 3.4641016151377544, -4.399247300629289, 9.397292189321194, -13.180949901606242
_SPIN_ETA = 0.0, -0.0850917821418767, 0.1014665242971878, -1.3546806617824356, -0.8676969352555539
_SPIN_ETA2 = 0.0, -5.837029316602263, -2.0967746996832157, 4.108962025369336, 2.064046835273906
_RADIATED = 0.0, 0.055974469826360077, 0.5809510763115132, -0.9606726679372312, 3.352411249771192
_RADIATED_ABOVE = -0.0030302335878845507, -2.0066110851351073, 7.7050567802399215
_RADIATED_BELOW = -0.6714403054720589, -1.4756929437702908, 7.304676214885011
_LARGEST_SPIN = 1 - 1e-9  # the fit passes 1 at extreme mass ratios


class Binary(NamedTuple):
    eta: Real  # m1 m2
    delta: Real  # m1 - m2
    chi_s: Real  # the mean of the two spins
    chi_a: Real  # half their difference
    chi_pn: Real
    ringdown: Real  # the remnant's frequency
    damping: Real


class Frequency(NamedTuple):
    """A frequency with its costly functions, so that those can be tabulated."""

    f: Real
    v: Real  # (pi f)**(1/3)
    log_v: Real


@jitable
def frequency(f: Real) -> Frequency:
    log_v = math.log(math.pi * f) / 3
    return Frequency(f, math.exp(log_v), log_v)


@jitable_outlined
def new_binary(delta: Real, spin1: Real, spin2: Real) -> Binary:
    eta, chi_s, chi_a = (1 - delta * delta) / 4, (spin1 + spin2) / 2, (spin1 - spin2) / 2
    spin = (1 - 2 * eta) * chi_s + delta * chi_a  # m1**2 spin1 + m2**2 spin2
    coupling = eta * (polynomial(_SPIN_ETA, spin) + eta * polynomial(_SPIN_ETA2, spin))
    ringdown, damping = _kerr_mode(polynomial(_ORBITAL_SPIN, eta) + spin + coupling)
    unit_spin = spin / (1 - 2 * eta)
    radiated = polynomial(_RADIATED, eta) * (1 + polynomial(_RADIATED_ABOVE, eta) * unit_spin)
    mass = 1 - radiated / (1 + polynomial(_RADIATED_BELOW, eta) * unit_spin)
    chi_pn = (1 - 76 / 113 * eta) * chi_s + delta * chi_a
    return Binary(eta, delta, chi_s, chi_a, chi_pn, ringdown / mass, damping / mass)


@jitable
def _kerr_mode(spin: Real) -> tuple[Real, Real]:
    x = math.sqrt(2 * (1 - (spin if spin < _LARGEST_SPIN else _LARGEST_SPIN))) - 1
    ringdown, damping, previous, term = 0.0, 0.0, x, 1.0
    for k in range(len(SERIES)):
        ringdown += SERIES[k, 0] * term
        damping += SERIES[k, 1] * term
        previous, term = term, 2 * x * term - previous
    return ringdown, damping
