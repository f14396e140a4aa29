"""An ensemble at one step."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np

__all__ = ["State"]


class State:
    """Positions of shape (nwalkers, ndim), with what is known about them.

    `coords` may be another state, which then supplies everything. A state unpacks as
    `coords, log_prob, random_state`, followed by `blobs` if there are any.
    """

    __slots__ = "blobs", "coords", "log_prob", "random_state"

    def __init__(
        self,
        coords: Any,
        log_prob: Any = None,
        blobs: Any = None,
        random_state: Any = None,
        copy: bool = False,
    ) -> None:
        if hasattr(coords, "log_prob"):
            parts = coords.coords, coords.log_prob, coords.blobs, coords.random_state
        else:
            is_table = type(coords) is np.ndarray and coords.ndim == 2
            parts = coords if is_table else np.atleast_2d(coords), log_prob, blobs, random_state
        if copy:
            parts = deepcopy(parts)
        self.coords, self.log_prob, self.blobs, self.random_state = parts

    def _unpacked(self) -> tuple[Any, ...]:
        always = self.coords, self.log_prob, self.random_state
        return always if self.blobs is None else (*always, self.blobs)

    def __len__(self) -> int:
        return len(self._unpacked())

    def __iter__(self) -> Iterator[Any]:
        return iter(self._unpacked())

    def __getitem__(self, index: Any) -> Any:
        return self._unpacked()[index]

    def __repr__(self) -> str:
        return f"State({self.coords}, log_prob={self.log_prob}, blobs={self.blobs})"
