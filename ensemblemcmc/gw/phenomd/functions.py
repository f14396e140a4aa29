"""Elementary functions in forms that inline and vectorise, for floats and dual numbers."""

import math
from typing import Any

from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.targets.dual import Real, chain, value

# Taylor series in x**2, which are exact to rounding within a quarter of a turn.
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in range(11))
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(11))
# Adding this and taking it away rounds to a whole number. np.floor does not compile for a GPU.
_ROUNDER = 1.5 * 2**52


@jitable
def polynomial(coefficients: Any, x: Real) -> Real:
    """The coefficients are a tuple of one type, starting with the constant."""
    total = coefficients[-1]
    for power in range(len(coefficients) - 2, -1, -1):
        total = total * x + coefficients[power]
    return total


@jitable
def polynomial_slope(coefficients: Any, x: Real) -> Real:
    total = 0.0
    for power in range(len(coefficients) - 1, 0, -1):
        total = total * x + power * coefficients[power]
    return total


@jitable
def cos_and_sin(angle: Real) -> tuple[Real, Real]:
    """Several times faster than libm's, and as accurate as the angle's own rounding."""
    turns = value(angle) * (0.5 / math.pi)
    half = math.pi * (turns - (turns + _ROUNDER - _ROUNDER))
    half_cos, half_sin = polynomial(_COSINE, half * half), half * polynomial(_SINE, half * half)
    cos, sin = 1 - 2 * half_sin * half_sin, 2 * half_sin * half_cos
    return chain(angle, cos, -sin), chain(angle, sin, cos)
