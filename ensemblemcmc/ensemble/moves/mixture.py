"""A fixed mixture of moves."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Literal

import numpy as np

from ensemblemcmc.checks import finite_number
from ensemblemcmc.ensemble.moves.base import BaseMove
from ensemblemcmc.ensemble.schedule import Schedule


@dataclass(frozen=True, init=False)
class MoveMixture:
    """One of `moves` runs in each sweep.

    With `schedule="random"` the weights are relative probabilities. With "cycle" they are whole
    numbers of sweeps, which each move runs in turn. A move of weight zero keeps its index and
    never runs.
    """

    moves: tuple[BaseMove, ...]
    weights: tuple[float, ...]
    schedule: Literal["random", "cycle"]

    def __init__(
        self,
        moves: Iterable[BaseMove],
        weights: Iterable[float],
        schedule: Literal["random", "cycle"] = "random",
    ) -> None:
        if not (isinstance(moves, Iterable) and isinstance(weights, Iterable)):
            raise TypeError("MoveMixture takes a list of moves and a list of their weights")
        object.__setattr__(self, "moves", tuple(moves))
        object.__setattr__(self, "weights", tuple(weights))
        object.__setattr__(self, "schedule", schedule)
        self._check_moves()
        self._check_weights()

    def _check_moves(self) -> None:
        if not self.moves:
            raise ValueError("a mixture needs at least one move")
        for move in self.moves:
            if isinstance(move, MoveMixture):
                raise ValueError("mixtures do not nest: list all the moves in one mixture")
            if not isinstance(move, BaseMove):
                raise TypeError(
                    f"expected a move such as StretchMove(), or a MoveMixture, not {move!r}"
                )
            if move.groups < 2:
                raise ValueError(f"{move} must split the walkers into at least 2 groups")

    def _check_weights(self) -> None:
        weights = self.weights
        if len(weights) != len(self.moves):
            raise ValueError(f"{len(self.moves)} moves need as many weights, not {len(weights)}")
        for weight in weights:
            finite_number("a weight", weight)
        if min(weights) < 0 or max(weights) == 0:
            raise ValueError(f"weights must not be negative, nor all zero, got {weights}")
        if self.schedule not in ("random", "cycle"):
            raise ValueError(f'schedule must be "random" or "cycle", not {self.schedule!r}')
        is_countable = all(w == int(w) for w in weights) and sum(map(int, weights)) < 2**63
        if self.schedule == "cycle" and not is_countable:
            raise ValueError(
                f"cycle weights count sweeps, so they must be whole numbers with a sum below "
                f'2**63, got {weights}. For probabilities use schedule="random"'
            )

    def active_moves(self) -> Iterator[tuple[int, BaseMove]]:
        """The moves that can run, with their indices."""
        return ((i, move) for i, move in enumerate(self.moves) if self.weights[i] > 0)

    def require_fit(self, positions: np.ndarray) -> None:
        for _, move in self.active_moves():
            move.require_fit(len(positions), positions.shape[1], positions.dtype)

    def as_schedule(self) -> Schedule:
        is_cycle, largest = self.schedule == "cycle", float(max(self.weights))
        # Dividing by the largest weight first keeps the sum from overflowing.
        relative = [float(weight) / largest for weight in self.weights]
        unit = 2**53 / sum(relative)
        shares = self.weights if is_cycle else [round(share * unit) for share in relative]
        return Schedule(np.array([*accumulate(map(int, shares))], np.int64), is_cycle)


def as_mixture(move: Any) -> MoveMixture:
    return move if isinstance(move, MoveMixture) else MoveMixture([move], [1], "cycle")
