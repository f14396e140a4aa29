"""A warm-up and the draws after it, as one run that can stop at any moment."""

import math
import time
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

from ensemblemcmc.gradient.chains import Block, Chains, Progress
from ensemblemcmc.gradient.checkpoint import Recorder
from ensemblemcmc.gradient.draws import Draws
from ensemblemcmc.gradient.drivers.base import POSITIONS, Output
from ensemblemcmc.gradient.health import examine
from ensemblemcmc.gradient.kernels.base import Kernel
from ensemblemcmc.gradient.kernels.nuts import NUTS
from ensemblemcmc.gradient.warmup import WarmUp
from ensemblemcmc.results.result import Result
from ensemblemcmc.results.stopping import stopped_by


class Run:
    """Its result, whole or partial, also gets what is put in `notes` and `metadata`."""

    def __init__(self, warmup: WarmUp, draws: int, thin: int = 1) -> None:
        self._chains, self._warmup, self._draws, self._thin = warmup.chains, warmup, draws, thin
        self._chains.require_room(draws)
        self._kept = self._chains.new_output(0, POSITIONS)
        self.notes: list[str] = []
        self.metadata: dict[str, Any] = {"thin": thin}

    def complete(
        self,
        recorder: Recorder | None = None,
        deadline: float = math.inf,
        progress: Progress | None = None,
    ) -> Result:
        """`deadline` is by `time.monotonic`. `progress` hears how many steps have been taken."""
        try:
            with recorder.recording() if recorder else nullcontext() as done:
                for block in self._blocks(done):
                    if recorder:
                        recorder.note(block.rows)
                    if progress:
                        progress(self._chains.steps)
                    if time.monotonic() >= deadline:
                        break
            is_whole = self._kept.length == self._draws
            result = self._result(is_whole)
        except (Exception, KeyboardInterrupt) as error:
            if not self._kept.length:
                raise
            return stopped_by(error, self._result(is_whole=False), self._draws)
        return result if is_whole else stopped_by("max_time", result, self._draws)

    def _blocks(self, done: Output | None) -> Iterator[Block]:
        """A run that is resumed has `done` the first rows of a window, or the first draws."""
        if not self._warmup.is_finished:
            yield from self._warmup.blocks(done)
        elif done:
            self._kept = done.part(0, self._draws)
        out, first = self._chains.new_output(self._draws, POSITIONS, self._kept), self._kept.length
        for block in self._chains.advance(self._warmup.kernel, out, self._thin, done=first):
            self._kept = block.rows
            yield block

    def _result(self, is_whole: bool) -> Result:
        kernel = self._warmup.kernel
        result = to_result(self._chains, kernel, Draws.of(self._kept, kernel), may_probe=is_whole)
        notes = *result.notes, *self._warmup.notes, *self.notes
        return result.replace(notes=notes, metadata=result.metadata | self.metadata)


def to_result(chains: Chains, kernel: Kernel, draws: Draws, *, may_probe: bool = True) -> Result:
    """Judge draws that `kernel` made, alone or among others, after the warm-up of `chains`.

    If the target has failed, it is probed just beyond the draws, unless `may_probe` is false.
    """
    result = bare_result(chains, draws, may_probe)
    has_depths = isinstance(kernel, NUTS) and "tree_depth" in draws.statistics
    findings = examine(draws.statistics, getattr(kernel, "max_depth", None) if has_depths else None)
    return result.replace(
        notes=(*kernel.notes, *chains.model.notes, *result.notes, *findings.notes),
        objections=(*result.objections, *findings.objections),
        metadata={
            "sampler": type(kernel).__name__,
            "warmup_evaluations": chains.evaluations - int(draws.statistics["n_steps"].sum()),
            "preconditioner": type(chains.preconditioner).__name__,
        },
    )


def bare_result(chains: Chains, draws: Draws, may_probe: bool) -> Result:
    """With only what holds for any sampler: whether the target failed only far from `draws`."""
    density = (lambda position: chains.model.values(position[None])[0]) if may_probe else None
    failures = chains.outside.judge(density, draws.positions, draws.logdensities, chains.bounds)
    return Result(
        draws.positions,
        draws.logdensities,
        coupled=False,
        evaluations=chains.evaluations + failures.evaluations,
        names=chains.names,
        notes=failures.notes,
        objections=failures.objections,
        statistics=draws.statistics,
    )
