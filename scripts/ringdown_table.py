"""Write ensemblemcmc/gw/phenomd/ringdown_table.py: `python scripts/ringdown_table.py`.

It solves for the fundamental l = m = 2 quasinormal mode of a Kerr black hole by the continued
fractions of Leaver (1985), Proc. R. Soc. A 402, 285, and fits a Chebyshev series to it.
"""

import math
from pathlib import Path

import numpy as np
from numpy.polynomial import chebyshev
from scipy.optimize import newton

TABLE = Path(__file__).parents[1] / "ensemblemcmc" / "gw" / "phenomd" / "ringdown_table.py"
M, S = 2, -2  # the azimuthal number and the spin weight
TERMS, SPINS = 20, 60
HEADER = '''"""A Kerr black hole's l = m = 2 mode. Written by scripts/ringdown_table.py.

Each row is one term of the Chebyshev series in sqrt(2 (1 - spin)) - 1 for the ringdown frequency
and the damping frequency, in cycles per unit of the black hole's mass. The error is {error:.0e}.
"""

import numpy as np

SERIES = np.array(
    [
{rows}
    ]
)
'''


def continued_fraction(alpha, beta, gamma):
    """Zero if the three-term recurrence with these coefficients has a minimal solution."""
    tail = 0.0
    for product, diagonal in zip((alpha[:-1] * gamma[1:])[::-1], beta[:0:-1], strict=True):
        tail = product / (diagonal - tail)
    return beta[0] - tail


def angular_condition(separation, c):
    n, k1, k2 = np.arange(40), abs(M - S) / 2, abs(M + S) / 2
    beta = n * (n - 1) + 2 * n * (k1 + k2 + 1 - 2 * c) - 2 * c * (2 * k1 + S + 1)
    beta += (k1 + k2) * (k1 + k2 + 1) - c * c - S * (S + 1) - separation
    return continued_fraction(-2 * (n + 1) * (n + 2 * k1 + 1), beta, 2 * c * (n + k1 + k2 + S))


def radial_condition(omega, a):
    """In Leaver's units, where the mass is 1/2."""
    separation = newton(angular_condition, 4 - 8 / 3 * a * omega, args=(a * omega,), tol=1e-13)
    b = math.sqrt(1 - 4 * a * a)
    n, drag = np.arange(round(400 / b)), (omega / 2 - a * M) / b
    c0 = 1 - S - 1j * omega - 2j * drag
    c1 = -4 + 2j * omega * (2 + b) + 4j * drag
    c2 = S + 3 - 3j * omega - 2j * drag
    c3 = omega**2 * (4 + 2 * b - a * a) - 2 * a * M * omega - S - 1 + (2 + b) * 1j * omega
    c3 += (4 * omega + 2j) * drag - separation
    c4 = S + 1 - 2 * omega**2 - (2 * S + 3) * 1j * omega - (4 * omega + 2j) * drag
    alpha, beta = n * n + (c0 + 1) * n + c0, -2 * n * n + (c1 + 2) * n + c3
    return continued_fraction(alpha, beta, n * n + (c2 - 3) * n + c4 - c2 + 2)


def modes(points):
    """The mode at each point of the series' variable, following it down from a spin of -1."""
    found = []
    for index, x in enumerate(points):
        guess = 0.583 - 0.176j
        if index:
            near = slice(max(0, index - 3), index)
            guess = np.polyval(np.polyfit(points[near] - x, found[near], len(found[near]) - 1), 0)
        a = (1 - (x + 1) ** 2 / 2) / 2
        found.append(newton(radial_condition, guess, x1=guess + 1e-6, args=(a,), tol=1e-11))
    return np.column_stack([np.real(found), -np.imag(found)]) / (4 * math.pi)


def fitted_series():
    """The series, and its largest error at the spins solved for."""
    points = 0.998 * chebyshev.chebpts2(SPINS)[::-1]
    frequencies = modes(points)
    series = chebyshev.chebfit(points, frequencies, TERMS - 1)
    return series, np.abs(chebyshev.chebval(points, series).T - frequencies).max()


if __name__ == "__main__":
    series, error = fitted_series()
    rows = "\n".join(f"        ({ring:.13f}, {damp:.13f})," for ring, damp in series)
    TABLE.write_text(HEADER.format(rows=rows, error=error))
