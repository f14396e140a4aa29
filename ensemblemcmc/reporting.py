"""Warnings that point at the user's line, and notes on the user's exceptions."""

import inspect
import warnings

import numpy as np


def warn(message: str, category: type[Warning] = RuntimeWarning) -> None:
    """Warn from the nearest caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("ensemblemcmc."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def add_note(error: BaseException, note: str) -> None:
    """Unlike `error.add_note`, this works on an exception that is a frozen dataclass."""
    vars(error).setdefault("__notes__", []).append(note)


def shown(array: np.ndarray) -> str:
    """With every digit, so that the user can paste it and repeat a call."""
    return np.array2string(array, separator=", ", floatmode="unique", threshold=100)
