"""A noise curve from the user's text file: a frequency in hertz and a PSD or ASD on each line."""

import gzip
import math
import os
import re
import zlib
from collections.abc import Iterator
from typing import Literal

import numpy as np

_SEPARATOR = re.compile(r"[\s,;\"']+")
_STARTS_AS_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?\.?\d[^a-df-z]*", re.IGNORECASE)
# Detectors' best PSDs are near 1e-47 / Hz and their ASDs near 1e-23, so this tells them apart.
_BETWEEN_ASD_AND_PSD = 1e-30
_LOWEST_FREQUENCY = 1e-9
_FORM = "Each line must hold two numbers with decimal points: the frequency in Hz, then the {}"

Kind = Literal["PSD", "ASD"]


def file_psd(path: str | os.PathLike[str], kind: Kind, frequencies: np.ndarray) -> np.ndarray:
    """The PSD at ascending frequencies. As in LAL, its logarithm is linear between the rows."""
    known, values = _read(path, kind)
    if frequencies[0] < known[0] or frequencies[-1] > known[-1]:
        raise ValueError(
            f"{path} covers {known[0]:g} to {known[-1]:g} Hz, but the band is {frequencies[0]:g} "
            f"to {frequencies[-1]:g} Hz. Narrow it with f_min and f_max"
        )
    first, last = (
        np.searchsorted(known, frequencies[0], "right"),
        np.searchsorted(known, frequencies[-1]),
    )
    known, values = known[first - 1 : last + 1], values[first - 1 : last + 1]
    if not (valid := values > 0).all():
        raise ValueError(
            f"{path} has the {kind} {values[~valid][0]:g} at {known[~valid][0]:g} Hz. It must be "
            "positive in the band: narrow that with f_min and f_max, or write inf for a notch"
        )
    if (values.min() < _BETWEEN_ASD_AND_PSD) != (kind == "PSD"):
        other = "asd_file" if kind == "PSD" else "psd_file"
        raise ValueError(
            f"the least value of {path} in the band, {values.min():g}, is no strain {kind} of a "
            f"detector. Should the file be given as {other}?"
        )
    with np.errstate(over="ignore"):
        logs = np.log(np.minimum(values, np.finfo(float).max)) * (1 if kind == "PSD" else 2)
        return np.exp(np.interp(frequencies, known, logs))


def _read(path: str | os.PathLike[str], kind: Kind) -> np.ndarray:
    """The two columns, by ascending frequency."""
    rows: list[tuple[float, float]] = []
    for number, line in enumerate(_lines(path), 1):
        cells = [cell for cell in _SEPARATOR.split(re.split("[#%]", line)[0]) if cell]
        if not cells or not (rows or all(map(_STARTS_AS_NUMBER.fullmatch, cells[:2]))):
            continue  # blank, or a title or header above the table
        try:
            frequency, value = map(float, cells)
        except ValueError:
            frequency = math.nan
        if not 0 <= frequency < math.inf:
            raise ValueError(f"{path}, line {number}: {line.strip()!r:.80}. {_FORM.format(kind)}")
        rows.append((frequency, value))
    if len(rows) < 2:
        raise ValueError(f"{path} holds no table in UTF-8 or ASCII text. {_FORM.format(kind)}")
    table = np.array(sorted(set(rows))).T
    if table[0, -1] < _LOWEST_FREQUENCY:
        raise ValueError(f"the first column of {path} holds no frequencies. {_FORM.format(kind)}")
    if (repeated := table[0, 1:][np.diff(table[0]) == 0]).size:
        raise ValueError(f"{path} has several values for {repeated[0]:g} Hz. Keep one")
    return table


def _lines(path: str | os.PathLike[str]) -> Iterator[str]:
    opener = gzip.open if os.fspath(path).endswith(".gz") else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            yield from file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is not a whole gzip file ({error}). Copy it again") from None
