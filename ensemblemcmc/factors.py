"""Cholesky factors, handled so that no scale or correlation makes them singular."""

import numpy as np


def triangular(frame: np.ndarray) -> np.ndarray:
    """The Cholesky factor of `frame @ frame.T`, without the loss of forming that."""
    upper = np.asarray(np.linalg.qr(frame.T, mode="r"))
    lower = upper.T * np.where(upper.diagonal() < 0, -1, 1)
    least = 1e-17 * np.abs(lower).max(axis=1) + 1e-300
    np.fill_diagonal(lower, np.maximum(lower.diagonal(), least))
    return lower


def spread_of(points: np.ndarray) -> np.ndarray:
    """The Cholesky factor of the covariance of the rows."""
    return triangular((points - points.mean(axis=0)).T) / len(points) ** 0.5


def inverse(choleskys: np.ndarray) -> np.ndarray:
    """Inverting the transpose needs no exchange of rows, which would mix their scales."""
    return np.linalg.inv(choleskys.mT).mT
