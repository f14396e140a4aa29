"""Positions as dicts of named parameters."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

ParameterNames = dict[str, Any]  # from a name to an index, or to a list of them


def as_parameter_names(names: Mapping[str, Any] | Sequence[str], ndim: int) -> ParameterNames:
    """Bad names raise AssertionError, which is what emcee's callers catch."""
    if isinstance(names, str) or not isinstance(names, Mapping | Sequence | np.ndarray):
        raise AssertionError(f"parameter_names must be a list or a dict, not {names!r}")
    if repeated := [name for name, count in Counter(list(names)).items() if count > 1]:
        raise AssertionError(f"parameter_names repeats {repeated}: give each name once")
    if not isinstance(names, Mapping):
        names = {name: index for index, name in enumerate(names)}
    used = {index for indices in names.values() for index in np.ravel(indices).tolist()}
    if len(names) > ndim or used != set(range(ndim)):
        raise AssertionError(
            f"parameter_names must name each of the indices 0 to {ndim - 1}, but its "
            f"{len(names)} names stand for {sorted(used)}"
        )
    return {name: np.asarray(indices).tolist() for name, indices in names.items()}


def ndarray_to_list_of_dicts(x: np.ndarray, key_map: ParameterNames) -> list[dict[str, Any]]:
    """A dict for each row of `x`."""
    return [name_parameters(position, key_map) for position in x]


def name_parameters(position: np.ndarray, names: ParameterNames) -> dict[str, Any]:
    return {name: position[index] for name, index in names.items()}
