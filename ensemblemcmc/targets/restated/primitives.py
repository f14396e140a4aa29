"""What a restatement may call besides NumPy. The compiler and the tracer each supply the bodies."""

from typing import Any


def require(condition: Any) -> Any:
    """Leave the point to Python unless the condition holds everywhere."""


def pivots(matrix: Any) -> Any:
    """The sign of the row exchanges and the pivots of an LU factorisation."""


def lookup_table(x: Any, xp: Any, fp: Any) -> Any:
    """Linear interpolation in a table that has been checked."""


def vector(a: Any) -> Any:
    """The array itself, or a refusal unless it has one axis."""


def substitute(lower: Any, right: Any) -> Any:
    """The solution of a lower triangular system."""


def windows(a: Any, width: Any) -> Any:
    """Each run of `width` elements of a vector that is at least as long, as a row."""


def plain_erfc(x: Any) -> Any:
    """The C library's function."""


def plain_gamma(x: Any) -> Any:
    """The C library's function."""


def gammaln(x: Any) -> Any:
    """As in `scipy.special`, which is slow to import."""


def xlogy(x: Any, y: Any) -> Any:
    """As in `scipy.special`."""


def xlog1py(x: Any, y: Any) -> Any:
    """As in `scipy.special`."""
