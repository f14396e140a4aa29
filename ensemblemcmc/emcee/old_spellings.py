"""The names and arguments of emcee 2, which scripts still use."""

from typing import Any

import numpy as np

from ensemblemcmc.emcee.moves import RedBlueMove, StretchMove
from ensemblemcmc.emcee.utils import deprecated, deprecation_warning
from ensemblemcmc.reporting import warn


class OldSpellings:
    """Unlike the `get_` methods, `chain` and `lnprobability` have walkers on their first axis."""

    get_chain: Any
    get_log_prob: Any
    get_blobs: Any
    get_autocorr_time: Any

    @property
    @deprecated("get_chain()")
    def chain(self) -> np.ndarray:
        return self.get_chain().swapaxes(0, 1)

    @property
    @deprecated("get_chain(flat=True)")
    def flatchain(self) -> np.ndarray:
        return self.get_chain(flat=True)

    @property
    @deprecated("get_log_prob()")
    def lnprobability(self) -> np.ndarray:
        return self.get_log_prob().swapaxes(0, 1)

    @property
    @deprecated("get_log_prob(flat=True)")
    def flatlnprobability(self) -> np.ndarray:
        return self.get_log_prob(flat=True)

    @property
    @deprecated("get_blobs()")
    def blobs(self) -> np.ndarray | None:
        return self.get_blobs()

    @property
    @deprecated("get_blobs(flat=True)")
    def flatblobs(self) -> np.ndarray | None:
        return self.get_blobs(flat=True)

    @property
    @deprecated("get_autocorr_time()")
    def acor(self) -> np.ndarray:
        return self.get_autocorr_time()


def warn_of_old_arguments(advice: str, **arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            deprecation_warning(f"the argument {name} is deprecated: {advice}")


def apply_old_move_arguments(moves: list[Any], a: float | None, live_dangerously: Any) -> None:
    """`a` sets the stretch moves that were left at its default."""
    warn_of_old_arguments("pass it to the move", a=a, live_dangerously=live_dangerously)
    for move in moves:
        if a is not None and isinstance(move, StretchMove) and move.a == StretchMove().a:
            move.a = a
        if live_dangerously and isinstance(move, RedBlueMove):
            move.live_dangerously = True


def warn_of_threads(threads: int | None) -> None:
    warn_of_old_arguments("pass a pool", threads=threads)
    if threads not in (None, 1):
        warn(
            f"threads={threads} does nothing, as in emcee 3, so this sampler uses one core. Pass "
            f"pool=multiprocessing.Pool({threads})"
        )
