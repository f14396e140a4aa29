"""How far apart two posteriors are, beside how far sampling noise alone would put them."""

import os
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ensemblemcmc.diagnostics.distance import jensen_shannon_divergence
from ensemblemcmc.gw.outputs import FORMAT_VERSION, SAMPLES_FILE, Run
from ensemblemcmc.gw.parameters import NAMES

JS_LIMIT = 0.01
_BINS = 120
_BATCHES = 20
_FEWEST_SAMPLES = 200

Samples = Run | str | os.PathLike[str]


class Comparison(NamedTuple):
    """Each array has an entry for chirp_mass, eta, spin1z and spin2z."""

    js: np.ndarray  # in bits, between histograms of 120 equal bins
    js_floor: np.ndarray  # what two sets of these sizes would give if they agreed
    shift: np.ndarray  # of the median, in the reference's standard deviations
    shift_floor: np.ndarray  # its Monte Carlo standard error

    def agrees(self, limit: float = JS_LIMIT) -> bool:
        return bool(self.js.max() < limit)

    def __str__(self) -> str:
        lines = [f"{'':10}  {'JS':>8}  {'floor':>8}  {'median shift':>12}  {'floor':>6}"]
        for name, js, js_floor, shift, floor in zip(NAMES, *self, strict=True):
            lines.append(
                f"{name:10}  {js:8.1e}  {js_floor:8.1e}  {shift:+6.3f} sigma  {floor:6.3f}"
            )
        return "\n".join(lines)


def compare(reference: Samples, other: Samples) -> Comparison:
    """Each is a `Run`, a samples.npz or a directory that holds one."""
    first, second = _samples(reference), _samples(other)
    # Noise adds in proportion to 1/n + 1/m, so a set adds a quarter of what its halves differ by.
    floors = [_divergence(*np.array_split(each, 2)) / 4 for each in (first, second)]
    deviation = first.std(axis=0)
    return Comparison(
        _divergence(first, second),
        floors[0] + floors[1],
        (np.median(second, axis=0) - np.median(first, axis=0)) / deviation,
        np.hypot(_median_error(first), _median_error(second)) / deviation,
    )


def _divergence(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return jensen_shannon_divergence(first, second, equal_bins=_BINS)


def _median_error(samples: np.ndarray) -> np.ndarray:
    medians = [np.median(batch, axis=0) for batch in np.array_split(samples, _BATCHES)]
    return np.std(medians, axis=0, ddof=1) / np.sqrt(_BATCHES)


def _samples(source: Samples) -> np.ndarray:
    label = "the run" if isinstance(source, Run) else os.fspath(source)
    samples = source.result.samples if isinstance(source, Run) else _read(Path(source))
    if len(samples) < _FEWEST_SAMPLES:
        raise ValueError(f"{label} has {len(samples)} samples, and {_FEWEST_SAMPLES} are needed")
    if not np.isfinite(samples).all():
        raise ValueError(f"{label} has samples that are NaN or infinite")
    if not np.ptp(samples, axis=0).all():
        raise ValueError(f"{label} has the same value of a parameter in every sample")
    return samples


def _read(path: Path) -> np.ndarray:
    path = path / SAMPLES_FILE if path.is_dir() else path
    try:
        with np.load(path) as file:
            version, names, samples = file.get("version", 1), list(file["names"]), file["samples"]
        if samples.shape[-1] != len(names):
            raise ValueError(f"samples has the shape {samples.shape}")
        columns = samples.reshape(-1, len(names))[:, [names.index(name) for name in NAMES]]
    except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"{path} is not an .npz file with `names` that include {', '.join(NAMES)}, and a "
            f"column of `samples` for each name ({error})"
        ) from None
    if version > FORMAT_VERSION:
        raise ValueError(f"{path} has format {version}, which needs a newer ensemblemcmc")
    return columns.astype(float)
