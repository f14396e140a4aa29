"""Where a sampler keeps its chain."""

from ensemblemcmc.emcee.backends.backend import Backend
from ensemblemcmc.emcee.backends.hdf import HDFBackend, TempHDFBackend

__all__ = ["Backend", "HDFBackend", "TempHDFBackend", "get_test_backends"]


def get_test_backends() -> list[type]:
    """Classes whose instances, made with no arguments, give a backend in a `with` block."""
    return [Backend, TempHDFBackend]
