"""Fit velocity = rate * distance + offset, with unknown scatter, to Hubble's 24 nebulae.

The data are table 1 of Hubble (1929), "A relation between distance and radial velocity among
extra-galactic nebulae", PNAS 15, 168. His distances were about seven times too small, and so the
rate is seven times today's.
"""

import numba
import numpy as np

import ensemblemcmc as em

# fmt: off
DISTANCE = np.array([0.032, 0.034, 0.214, 0.263, 0.275, 0.275, 0.45, 0.5, 0.5, 0.63, 0.8, 0.9,
                     0.9, 0.9, 0.9, 1.0, 1.1, 1.1, 1.4, 1.7, 2.0, 2.0, 2.0, 2.0])  # Mpc
VELOCITY = np.array([170.0, 290, -130, -70, -185, -220, 200, 290, 270, 200, 300, -30,
                     650, 150, 500, 920, 450, 500, 500, 960, 500, 850, 800, 1090])  # km/s
# fmt: on
NAMES = "rate (km/s/Mpc)", "offset (km/s)", "scatter (km/s)"


@numba.njit
def logdensity(position, distance, velocity):
    """Flat priors on the rate, the offset and the logarithm of the scatter."""
    rate, offset, scatter = position
    residuals = (velocity - rate * distance - offset) / scatter
    return -np.sum(residuals**2) / 2 - (len(velocity) + 1) * np.log(scatter)


bounds = None, None, (0, None)
result = em.fit(
    logdensity, [0, 0, 1], args=(DISTANCE, VELOCITY), bounds=bounds, names=NAMES, rng=1, ess=10_000
)
print(result.summary())
