"""Inner products without BLAS, whose threads cost more than they save here and change last bits."""

import numpy as np


def inner(first: np.ndarray, second: np.ndarray) -> float:
    return np.einsum("i,i->", first.ravel(), second.ravel())


def sum_of_squares(values: np.ndarray) -> float:
    return inner(values, values)


def total(values: np.ndarray) -> float:
    return float(np.add.reduce(values, axis=None))
