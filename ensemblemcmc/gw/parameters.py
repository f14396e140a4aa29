"""The sampled parameters as users see them, and what follows from them."""

import numpy as np
from numpy.typing import ArrayLike

NAMES = "chirp_mass", "eta", "spin1z", "spin2z"
DERIVED_NAMES = "m1", "m2", "chi_eff"


def from_components(mass1: float, mass2: float, spin1z: float, spin2z: float) -> np.ndarray:
    """The parameters in the order of `NAMES`, in which body 1 is the heavier."""
    total = mass1 + mass2
    eta = min(mass1 * mass2 / total**2, 0.25)
    spins = (spin1z, spin2z) if mass1 >= mass2 else (spin2z, spin1z)
    return np.array([total * eta**0.6, eta, *spins])


def derived(parameters: ArrayLike) -> np.ndarray:
    """`DERIVED_NAMES` along the last axis."""
    chirp_mass, delta, spin1, spin2 = np.moveaxis(to_sources(parameters), -1, 0)
    total = chirp_mass * np.asarray(parameters)[..., 1] ** -0.6
    heavy, light = (1 + delta) / 2, (1 - delta) / 2
    return np.stack([total * heavy, total * light, heavy * spin1 + light * spin2], axis=-1)


def to_sources(parameters: ArrayLike) -> np.ndarray:
    """With delta in the place of eta along the last axis, as the waveform takes them."""
    sources = np.array(parameters, np.float64, order="C")
    if sources.shape[-1:] != (len(NAMES),):
        raise ValueError(f"the last axis must hold {NAMES}, but the shape is {sources.shape}")
    chirp_mass, eta, spins = sources[..., 0], sources[..., 1], sources[..., 2:]
    is_physical = (chirp_mass > 0) & (eta > 0) & (eta <= 0.25) & (np.abs(spins) <= 1).all(axis=-1)
    if not (is_physical & np.isfinite(chirp_mass)).all():
        raise ValueError(
            "a binary has a positive, finite chirp_mass, 0 < eta <= 0.25, and spins within [-1, 1]"
        )
    sources[..., 1] = np.sqrt(1 - 4 * eta)
    return sources


def from_sources(sources: np.ndarray) -> np.ndarray:
    parameters = sources.copy()
    parameters[..., 1] = (1 - sources[..., 1] ** 2) / 4
    return parameters
