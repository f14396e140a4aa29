"""The base of all moves."""

import numpy as np

from ensemblemcmc.emcee import blobs
from ensemblemcmc.emcee.hooks import hook
from ensemblemcmc.emcee.state import State

__all__ = ["Move"]


class Move:
    """Subclasses define `propose(model, state)`, which returns `(state, accepted)`."""

    @hook
    def tune(self, state: State, accepted: np.ndarray) -> None:
        """Called after each proposal of a run with `tune=True`."""

    @hook
    def update(
        self,
        old_state: State,
        new_state: State,
        accepted: np.ndarray,
        subset: np.ndarray | None = None,
    ) -> State:
        """Move the accepted walkers of `old_state`, in place, and return it.

        `accepted` and `subset` are masks over all walkers. `new_state` holds the candidates of
        those in `subset`, by default all.
        """
        rows = np.arange(len(accepted)) if subset is None else np.asarray(subset).nonzero()[0]
        (taken,) = np.asarray(accepted, bool)[rows].nonzero()
        moved = rows[taken]
        if new_state.blobs is not None:
            if old_state.blobs is None:
                raise blobs.missing_blobs()
            old_state.blobs = blobs.assign(old_state.blobs, moved, new_state.blobs[taken])
        old_state.coords[moved] = new_state.coords.take(taken, 0)
        old_state.log_prob[moved] = new_state.log_prob[taken]
        return old_state
