"""Helpers that emcee has deprecated, and the means to say so."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

__all__ = ["deprecated", "deprecation_warning", "sample_ball", "sample_ellipsoid"]


def deprecation_warning(msg: str) -> None:
    # As in emcee, this points into the package, so Python shows it only on request.
    warnings.warn(msg, DeprecationWarning, stacklevel=2)


def deprecated(alternate: str | None) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator that warns at each call, and points to `alternate`."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        advice = f": use {alternate}" if alternate else ""

        @functools.wraps(function)
        def warning(*args: Any, **kwargs: Any) -> Any:
            deprecation_warning(f"{function.__name__} is deprecated{advice}")
            return function(*args, **kwargs)

        return warning

    return decorate


@deprecated("numpy.random.normal")
def sample_ball(p0: ArrayLike, std: ArrayLike, size: int = 1) -> np.ndarray:
    """`size` normal draws around `p0`, from NumPy's global generator."""
    centre, widths = np.asarray(p0), np.asarray(std)
    return centre + widths * np.random.normal(size=(size, len(centre)))  # noqa: NPY002


@deprecated("numpy.random.multivariate_normal")
def sample_ellipsoid(p0: Any, covmat: Any, size: int = 1) -> np.ndarray:
    """Like `sample_ball`, with a covariance matrix."""
    centre, covariance = np.atleast_1d(p0), np.atleast_2d(covmat)
    return np.random.multivariate_normal(centre, covariance, size)  # noqa: NPY002
