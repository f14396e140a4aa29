"""What red-blue and Metropolis-Hastings moves share: they propose for one group at a time."""

from typing import Any

import numpy as np

from ensemblemcmc.emcee.hooks import hook, is_stock
from ensemblemcmc.emcee.model import Model
from ensemblemcmc.emcee.moves.adapters import Regrouped, Scripted
from ensemblemcmc.emcee.moves.move import Move
from ensemblemcmc.emcee.state import State
from ensemblemcmc.ensemble.moves.base import BaseMove, KernelMove


class MetropolisMove(Move):
    """The engine runs such a move where it can. Otherwise `propose` is called for each step."""

    @hook
    def propose(self, model: Model, state: State) -> tuple[State, np.ndarray]:
        """Update every walker of `state` once. Returns the state, and which walkers moved."""
        walkers, dim = state.coords.shape
        self._require_fit(walkers, dim)
        groups, accepted = self._split(walkers, model.random), np.zeros(walkers, bool)
        for index, rows in enumerate(groups):
            candidates, log_hastings = self._candidates(state.coords, groups, index, model.random)
            log_prob, blobs = model.compute_log_prob_fn(candidates)
            with np.errstate(invalid="ignore", divide="ignore"):  # NaN is a rejection
                log_ratio = (log_prob - state.log_prob[rows]) + log_hastings
                accepted[rows] = np.log(model.random.rand(len(rows))) < log_ratio
            subset = np.zeros(walkers, bool)
            subset[rows] = True
            state = self.update(state, State(candidates, log_prob, blobs), accepted, subset)
        return state, accepted

    def _for_engine(self, walkers: int, dim: int) -> BaseMove | None:
        """This move as the engine's, or None if it has to go through `propose`."""
        if not is_stock(self, "propose", "update"):
            return None
        self._require_fit(walkers, dim)
        if self._is_built_in() and (kernel_move := self._kernel_move()):
            return Regrouped(kernel_move, self._group_count(), type(self).__name__)
        return Scripted(self._candidates, self._group_count(), type(self).__name__)

    def _candidates(
        self, coords: np.ndarray, groups: list[np.ndarray], index: int, random: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """The proposals and log Hastings factors for the walkers `groups[index]`."""
        candidates, log_hastings = map(np.asarray, self._draw(coords, groups, index, random))
        shape = len(groups[index]), coords.shape[1]
        if candidates.shape != shape or log_hastings.size not in (1, shape[0]):
            raise ValueError(
                f"{type(self).__name__} must propose positions of shape {shape} and {shape[0]} "
                f"log ratios, not shapes {candidates.shape} and {log_hastings.shape}"
            )
        if not np.isfinite(candidates).all():
            raise ValueError(f"{type(self).__name__} proposed a position that is NaN or infinite")
        return candidates, log_hastings.ravel()

    def _is_built_in(self) -> bool:
        """Whether the proposal is the one that `_kernel_move` gives."""
        return is_stock(self, "get_proposal")

    def _kernel_move(self) -> KernelMove | None:
        return None

    def _group_count(self) -> int:
        return 1

    def _split(self, walkers: int, random: Any) -> list[np.ndarray]:
        return [np.arange(walkers)]

    def _require_fit(self, walkers: int, dim: int) -> None:
        raise NotImplementedError

    def _draw(self, coords: np.ndarray, groups: list[np.ndarray], index: int, random: Any) -> Any:
        raise NotImplementedError
