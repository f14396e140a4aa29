"""Moves that update one part of the ensemble with the help of the others."""

from typing import Any

import numpy as np

from ensemblemcmc.emcee.hooks import hook, is_stock
from ensemblemcmc.emcee.moves.adapters import propose_with_kernel
from ensemblemcmc.emcee.moves.metropolis import MetropolisMove
from ensemblemcmc.ensemble.moves.base import BaseMove

__all__ = ["RedBlueMove"]


class RedBlueMove(MetropolisMove):
    """Subclasses define `get_proposal`, and perhaps `setup`.

    The walkers form `nsplits` groups, drawn anew for each step if `randomize_split`. Fewer walkers
    than twice the dimension are refused, unless `live_dangerously`.
    """

    def __init__(
        self, nsplits: int = 2, randomize_split: bool = True, live_dangerously: bool = False
    ) -> None:
        self.nsplits = int(nsplits)
        self.randomize_split = randomize_split
        self.live_dangerously = live_dangerously

    @hook
    def setup(self, coords: np.ndarray) -> None:
        """Called with all positions before each step."""

    @hook
    def get_proposal(self, s: np.ndarray, c: list[np.ndarray], random: Any) -> Any:
        """Candidates for the walkers `s`, and log q(s | candidate) - log q(candidate | s).

        `c` holds an array of positions for each other group. Draw from `random` alone.
        """
        move = self._kernel_move()
        if move is None:
            raise NotImplementedError(f"{type(self).__name__} must define get_proposal")
        groups = [np.asarray(group) for group in (s, *c)]
        self._require_companions([len(group) for group in groups[1:]], groups[0].shape[1])
        return propose_with_kernel(move, groups, random)

    def _for_engine(self, walkers: int, dim: int) -> BaseMove | None:
        is_plain = is_stock(self, "propose") and self.randomize_split and self.nsplits > 1
        return super()._for_engine(walkers, dim) if is_plain else None

    def _is_built_in(self) -> bool:
        return is_stock(self, "get_proposal", "setup")

    def _group_count(self) -> int:
        return self.nsplits

    def _split(self, walkers: int, random: Any) -> list[np.ndarray]:
        rows = random.permutation(walkers) if self.randomize_split else np.arange(walkers)
        labels = rows.argsort() % self.nsplits
        return [(labels == group).nonzero()[0] for group in range(self.nsplits)]

    def _draw(self, coords: np.ndarray, groups: list[np.ndarray], index: int, random: Any) -> Any:
        if index == 0:
            self.setup(coords.copy())
        others = [coords.take(rows, 0) for rows in groups]
        return self.get_proposal(others.pop(index), others, random)

    def _require_fit(self, walkers: int, dim: int) -> None:
        if walkers < 2 * dim and not self.live_dangerously:
            raise RuntimeError(
                f"{type(self).__name__} needs at least {2 * dim} walkers in {dim} dimensions, but "
                f"has {walkers}. Add walkers, or pass live_dangerously=True"
            )
        if not 1 <= self.nsplits <= walkers:
            raise ValueError(f"{walkers} walkers cannot form nsplits={self.nsplits} groups")
        sizes = [len(range(group, walkers, self.nsplits)) for group in range(1, self.nsplits)]
        self._require_companions(sizes, dim)

    def _require_companions(self, sizes: list[int], dim: int) -> None:
        """`sizes` are those of the other groups."""
        if sum(sizes) < (least := self._least_companions(dim)):
            raise ValueError(
                f"{type(self).__name__} needs {least} walkers outside the group that it updates, "
                f"but has {sum(sizes)}. Add walkers, or raise nsplits"
            )

    def _least_companions(self, dim: int) -> int:
        return 0
