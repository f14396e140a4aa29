"""What a move's `propose` may use."""

from collections.abc import Callable
from typing import Any, NamedTuple

__all__ = ["Model"]


class Model(NamedTuple):
    log_prob_fn: Any  # of one position
    compute_log_prob_fn: Callable[..., Any]  # from positions to (log_prob, blobs)
    map_fn: Callable[..., Any]
    random: Any  # has the methods of a RandomState
