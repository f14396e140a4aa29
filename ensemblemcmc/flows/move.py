"""A flow proposal as a move of the ensemble."""

from dataclasses import dataclass

import numpy as np

from ensemblemcmc.compiling.callbacks import call
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.ensemble.moves.base import BaseMove
from ensemblemcmc.ensemble.stages import Stages, bind_stage, decide_group, submit, walker_at
from ensemblemcmc.ensemble.workspace import Workspace, address_of, running_transition
from ensemblemcmc.flows.flow import Flow, require_flow
from ensemblemcmc.flows.proposal import UNIFORMS, Desk, FlowProposal, Proposer, require_proposal
from ensemblemcmc.rng.streams import fill_normal, uniform


@dataclass(frozen=True, init=False)
class FlowMove(BaseMove):
    """Replace each walker by an independent draw from a `FlowProposal`, or one made of a flow.

    Mix it with a local move, so that a poor flow costs no more than its share of the sweeps.
    """

    proposal: FlowProposal

    def __init__(self, proposal: FlowProposal | Flow) -> None:
        proposal = FlowProposal(proposal) if isinstance(proposal, Flow) else proposal
        require_proposal(proposal)
        object.__setattr__(self, "proposal", proposal)

    def minimum_walkers(self, dim: int) -> int:
        return 2

    def require_fit(self, walkers: int, dim: int, dtype: np.dtype) -> None:
        require_flow(self.proposal.flow, dim)
        super().require_fit(walkers, dim, dtype)

    def stages(self, work: Workspace) -> Stages:
        if max(array.itemsize for array in work.walkers) > 8:
            raise TypeError(
                "a FlowMove works in double precision: use float64 walkers and densities"
            )
        proposer = Proposer(self.proposal, rows=2 * len(work.batch.values))
        propose = bind_stage(_propose_group, work, proposer.desk)
        propose.keep_alive(proposer)
        return Stages(propose, bind_stage(decide_group, work))


@jitable
def _propose_group(group: int, _: int, work: Workspace, desk: Desk) -> int:
    sweep, positions, transition = work.sweep, work.walkers.positions, running_transition(work)
    first, size = sweep.edges[group], sweep.edges[group + 1] - sweep.edges[group]
    for k in range(size):
        random = walker_at(work, transition, address_of(sweep), sweep.order[first + k]).random
        for draw in range(UNIFORMS):
            desk.uniforms[k, draw] = uniform(random, draw)
        fill_normal(random, UNIFORMS, desk.points[k])
    call(desk.draw, 0, size)
    for k in range(size):
        row = sweep.order[first + k]
        for i in range(positions.shape[1]):
            transition.candidates[row, i] = desk.points[k, i]
            desk.points[k, i] = transition.candidates[row, i]  # as the walkers' dtype rounds it
            desk.points[size + k, i] = positions[row, i]
    call(desk.measure, 0, 2 * size)
    length = 0
    for k in range(size):
        log_hastings = desk.densities[size + k] - desk.densities[k]
        length = submit(work, transition, sweep.order[first + k], log_hastings, length)
    return length
