"""From one random word to one variate, with no rejection loop and so no state."""

import math

import numpy as np

from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.rng.words import Word, multiply


@jitable
def to_uniform(word: Word) -> float:
    """Uniform on [0, 1), with NumPy's 53 bits."""
    return float(np.int64(word >> np.uint64(11))) * 2.0**-53


@jitable
def to_integer(word: Word, count: int) -> tuple[int, Word]:
    """Uniform on range(count), and a word that holds the randomness left over.

    Probabilities are exact to a relative (product of the counts taken from a word) / 2**64.
    """
    index, rest = multiply(word, np.uint64(count))
    return np.int64(index), rest  # type: ignore[return-value]


@jitable
def to_normal(word: Word) -> float:
    """Standard normal, by the quantile function AS 241 of Wichura (1988), good to 1e-16."""
    # Midpoints of 2**52 cells: symmetric about zero, and never at either end.
    centred = (float(np.int64(word >> np.uint64(12))) + 0.5) * 2.0**-52 - 0.5
    if abs(centred) <= 0.425:
        return centred * _rational(_CENTRE, 0.180625 - centred * centred)
    depth = math.sqrt(-math.log(0.5 - abs(centred)))
    size = _rational(_TAIL, depth - 1.6) if depth <= 5 else _rational(_FAR_TAIL, depth - 5)
    return math.copysign(size, centred)


@jitable
def _rational(coefficients: tuple[tuple[float, float], ...], x: float) -> float:
    numerator = denominator = 0.0
    for above, below in coefficients:
        numerator = numerator * x + above
        denominator = denominator * x + below
    return numerator / denominator


# Numerator and denominator, from the seventh power down.
_CENTRE = (
    (2.5090809287301226727e3, 5.2264952788528545610e3),
    (3.3430575583588128105e4, 2.8729085735721942674e4),
    (6.7265770927008700853e4, 3.9307895800092710610e4),
    (4.5921953931549871457e4, 2.1213794301586595867e4),
    (1.3731693765509461125e4, 5.3941960214247511077e3),
    (1.9715909503065514427e3, 6.8718700749205790830e2),
    (1.3314166789178437745e2, 4.2313330701600911252e1),
    (3.3871328727963666080e0, 1.0),
)
_TAIL = (
    (7.74545014278341407640e-4, 1.05075007164441684324e-9),
    (2.27238449892691845833e-2, 5.47593808499534494600e-4),
    (2.41780725177450611770e-1, 1.51986665636164571966e-2),
    (1.27045825245236838258e0, 1.48103976427480074590e-1),
    (3.64784832476320460504e0, 6.89767334985100004550e-1),
    (5.76949722146069140550e0, 1.67638483018380384940e0),
    (4.63033784615654529590e0, 2.05319162663775882187e0),
    (1.42343711074968357734e0, 1.0),
)
_FAR_TAIL = (
    (2.01033439929228813265e-7, 2.04426310338993978564e-15),
    (2.71155556874348757815e-5, 1.42151175831644588870e-7),
    (1.24266094738807843860e-3, 1.84631831751005468180e-5),
    (2.65321895265761230930e-2, 7.86869131145613259100e-4),
    (2.96560571828504891230e-1, 1.48753612908506148525e-2),
    (1.78482653991729133580e0, 1.36929880922735805310e-1),
    (5.46378491116411436990e0, 5.99832206555887937690e-1),
    (6.65790464350110377720e0, 1.0),
)
