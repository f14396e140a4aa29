"""Between emcee's moves and the engine's, in both directions."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ensemblemcmc.compiling.callbacks import bind_python
from ensemblemcmc.compiling.jit import closure_dispatcher, jitable
from ensemblemcmc.compiling.system import new_alarm
from ensemblemcmc.emcee.randomness import MoveGenerators
from ensemblemcmc.ensemble import update
from ensemblemcmc.ensemble.moves.base import BaseMove, Kernel, KernelMove, Layout
from ensemblemcmc.ensemble.schedule import Address, name_words, walker_stream
from ensemblemcmc.ensemble.stages import Stages, bind_stage, decide_group, in_sequence, submit
from ensemblemcmc.ensemble.update import Walker
from ensemblemcmc.ensemble.workspace import Workspace, address_of, running_transition
from ensemblemcmc.rng.keys import PHILOX, Key
from ensemblemcmc.rng.streams import Random, block

_ALARM_SIZE = len(new_alarm())


class Regrouped(KernelMove):
    """An engine move on any number of groups."""

    def __init__(self, move: KernelMove, groups: int, name: str) -> None:
        self._move, self.groups, self._name = move, groups, name  # type: ignore[misc]

    def kernel(self, layout: Layout) -> Kernel:
        return self._move.kernel(layout)

    def __repr__(self) -> str:
        return self._name


class Scripted(BaseMove):
    """Proposals from Python, a group at a time. The engine evaluates and decides."""

    calls_python = True

    def __init__(self, candidates: Callable[..., Any], groups: int, name: str) -> None:
        self._candidates, self.groups, self._name = candidates, groups, name  # type: ignore[misc]

    def stages(self, work: Workspace) -> Stages:
        sweep, positions, generators = work.sweep, work.walkers.positions, MoveGenerators()
        log_hastings = np.zeros(len(positions))
        submit_group = bind_stage(_submit_group, work, log_hastings)
        groups: list[np.ndarray] = []

        def propose_group(group: int, _: int) -> int:
            if group == 0:
                edges = sweep.edges.tolist()
                groups[:] = (
                    np.sort(sweep.order[edges[g] : edges[g + 1]]) for g in range(self.groups)
                )
            random = generators.at(address_of(sweep), group)
            candidates, factors = self._candidates(positions, groups, group, random)
            running_transition(work).candidates[groups[group]] = candidates
            # Here +inf means certain acceptance; to the engine it would mean a failed proposal.
            log_hastings[groups[group]] = np.minimum(factors, np.finfo(np.float64).max)
            return submit_group(group, 0)

        return Stages(bind_python(propose_group), bind_stage(decide_group, work))

    def __repr__(self) -> str:
        return self._name


@jitable
def _submit_group(group: int, _: int, work: Workspace, log_hastings: np.ndarray) -> int:
    sweep, transition, length = work.sweep, running_transition(work), 0
    for slot in range(sweep.edges[group], sweep.edges[group + 1]):
        row = sweep.order[slot]
        length = submit(work, transition, row, log_hastings[row], length)
    return length


def propose_with_kernel(
    move: KernelMove, groups: Sequence[np.ndarray], random: Any, step: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The engine's candidates and log Hastings factors for `groups[0]`, seeded from `random`."""
    positions = np.concatenate(groups, dtype=np.promote_types(groups[0].dtype, np.float64))
    edges = np.array([0, *itertools.accumulate(map(len, groups))])
    candidates, log_hastings = positions[: len(groups[0])].copy(), np.zeros(len(groups[0]))
    propose, parameters, phases = move.kernel(Layout.of(positions))
    propose_all = _group_proposer(propose, tuple(phases))
    if positions.itemsize > 8:
        propose_all = np.errstate(all="ignore")(propose_all.py_func)
    key = random.random(4).view(np.uint64)
    propose_all(parameters, positions, edges, key, step, candidates, log_hastings)
    return candidates, log_hastings


@functools.cache
def _group_proposer(propose: Callable[..., float], phases: tuple[Callable[..., None], ...]) -> Any:
    prepare = in_sequence(phases)

    def propose_all(
        parameters: Any,
        positions: np.ndarray,
        edges: np.ndarray,
        key: np.ndarray,
        step: int,
        candidates: np.ndarray,
        log_hastings: np.ndarray,
    ) -> None:
        complement = update.complement_of(positions, np.arange(len(positions)), edges, 0)
        prepare(parameters, complement, np.zeros(_ALARM_SIZE, np.int64))
        address = Address(Key(PHILOX, (key[0], key[1], key[2], key[3])), step)
        for row in range(len(candidates)):
            stream = walker_stream(address, row)
            random = Random(stream, name_words(block(stream, 0)).move)  # type: ignore[arg-type]
            walker = Walker(row, positions[row], candidates[row], random)
            log_hastings[row] = propose(parameters, walker, complement)
            if not update.is_proper(candidates[row], log_hastings[row]):
                update.copy(positions[row], candidates[row])
                log_hastings[row] = -np.inf

    return closure_dispatcher(propose_all)
