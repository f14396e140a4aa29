"""The `moves` argument of a sampler."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ensemblemcmc.emcee.hooks import is_stock
from ensemblemcmc.emcee.moves.metropolis import MetropolisMove
from ensemblemcmc.ensemble.moves.base import BaseMove
from ensemblemcmc.ensemble.moves.mixture import MoveMixture


def parse_moves(moves: Any) -> tuple[list[Any], np.ndarray]:
    """A move, a list of moves, or one of (move, weight) pairs, as moves and their probabilities."""
    entries = list(moves) if isinstance(moves, Iterable) else [moves]
    pairs = [entry if isinstance(entry, Iterable) else (entry, 1) for entry in entries]
    listed, weights = [move for move, _ in pairs], np.array([w for _, w in pairs], np.float64)
    for move in listed:
        if isinstance(move, type | BaseMove) or not callable(getattr(move, "propose", None)):
            raise TypeError(f"expected a move such as emcee.moves.StretchMove(), not {move!r}")
    if not ((weights >= 0).all() and 0 < weights.sum() < np.inf):
        raise ValueError(f"moves needs finite weights, none negative and not all zero: {weights}")
    return listed, weights / weights.sum()


def engine_mixture(
    moves: Sequence[Any], weights: Iterable[float], shape: tuple[int, int], tune: bool
) -> MoveMixture | None:
    """The moves as the engine's, or None if any has to be called through `propose`."""
    used = [(move, float(weight)) for move, weight in zip(moves, weights, strict=True) if weight]
    converted = []
    for move, _ in used:
        if not isinstance(move, MetropolisMove) or (tune and not is_stock(move, "tune")):
            return None
        if (engine_move := move._for_engine(*shape)) is None:
            return None
        converted.append(engine_move)
    return _Mixture(converted, [weight for _, weight in used])


class _Mixture(MoveMixture):
    def _check_moves(self) -> None:
        """The moves have checked themselves. Those that use no companions have a single group."""
