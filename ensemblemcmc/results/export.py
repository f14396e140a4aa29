"""Handing draws to ArviZ."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ensemblemcmc.results.extras import import_extra

_SAMPLE_DIMENSIONS = ("chain", "draw")


def to_arviz(groups: Mapping[str, Mapping[str, np.ndarray]], attributes: Mapping[str, Any]) -> Any:
    """ArviZ's container for copies of arrays whose shapes start with (draws, chains)."""
    arviz, xarray = import_extra("arviz", "arviz"), import_extra("xarray", "arviz")
    datasets = {
        group: xarray.Dataset(
            {name: _variable(name, values) for name, values in arrays.items()},
            coords=_coordinates(next(iter(arrays.values()))),
            attrs=attributes,
        )
        for group, arrays in groups.items()
    }
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**datasets)
    return xarray.DataTree.from_dict(datasets)


def _variable(name: str, values: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
    if name in _SAMPLE_DIMENSIONS or "/" in name:
        raise ValueError(
            f"ArviZ cannot store a variable named {name!r}: 'chain', 'draw' and the slash are "
            "reserved. Rename it first, with result.replace(names=[...])."
        )
    own_dimensions = (f"{name}_dim_{axis}" for axis in range(values.ndim - 2))
    return (*_SAMPLE_DIMENSIONS, *own_dimensions), values.swapaxes(0, 1).copy()


def _coordinates(values: np.ndarray) -> dict[str, np.ndarray]:
    return {"chain": np.arange(values.shape[1]), "draw": np.arange(len(values))}
