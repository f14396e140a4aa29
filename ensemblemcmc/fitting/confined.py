"""Keeping any kernel's proposals inside the bounds, without a call of the target."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.ensemble.moves.base import Kernel, KernelMove, Layout
from ensemblemcmc.ensemble.moves.mixture import MoveMixture
from ensemblemcmc.ensemble.update import DEGENERATE, Complement, Walker
from ensemblemcmc.targets.bounds import Bounds, contains


@dataclass(frozen=True)
class ConfinedMove(KernelMove):
    """`move`, which has two groups and no phases, with proposals outside `bounds` rejected."""

    move: KernelMove
    bounds: Bounds

    def kernel(self, layout: Layout) -> Kernel:
        propose, parameters, phases = self.move.kernel(layout)
        assert not phases
        bounds = Bounds._make(map(layout.xp.array, self.bounds))
        return Kernel(_confine(propose), (bounds, parameters))


def confined(mixture: MoveMixture, bounds: Bounds) -> MoveMixture:
    """A move that is not a kernel must see to the bounds itself."""
    moves = [ConfinedMove(m, bounds) if isinstance(m, KernelMove) else m for m in mixture.moves]
    return MoveMixture(moves, mixture.weights, mixture.schedule)


@functools.cache
def _confine(propose: Callable[..., float]) -> Callable[..., float]:
    @jitable
    def propose_inside(both: tuple[Bounds, Any], walker: Walker, complement: Complement) -> float:
        bounds, parameters = both
        log_hastings = propose(parameters, walker, complement)
        return log_hastings if contains(bounds, walker.candidate) else DEGENERATE

    return propose_inside
