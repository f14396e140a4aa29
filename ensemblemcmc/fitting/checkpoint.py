"""The file from which a killed `fit` resumes."""

import os
from typing import Any

import numpy as np

from ensemblemcmc.ensemble.checkpoint import Checkpoint
from ensemblemcmc.ensemble.moves import catalogue
from ensemblemcmc.ensemble.records import History
from ensemblemcmc.ensemble.update import Walkers
from ensemblemcmc.fitting.flow import RecordedFlowMove
from ensemblemcmc.fitting.learning.training import Sample
from ensemblemcmc.fitting.problem import Problem
from ensemblemcmc.fitting.rig import Rig
from ensemblemcmc.fitting.search.atlas import Peak
from ensemblemcmc.fitting.search.seeding import Findings
from ensemblemcmc.fitting.tuning import Tuned
from ensemblemcmc.fitting.window import Plan, Window
from ensemblemcmc.rng.keys import Key
from ensemblemcmc.storage.checkpoints import CheckpointFile
from ensemblemcmc.targets.agreement import another_density, require_same_density
from ensemblemcmc.targets.bounds import limits
from ensemblemcmc.targets.outside import attempt

_NEGLIGIBLE = 100.0  # a fall in log density


class Recorder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.file = CheckpointFile(path, "fit checkpoint", version=1)

    def save_search(self, problem: Problem, rig: Rig) -> None:
        self.file.save(_header(problem, rig))

    def save_window(self, problem: Problem, window: Window) -> None:
        plan = window.plan
        mixture = catalogue.describe(plan.tuned.mixture, RecordedFlowMove)
        tuned = plan.tuned._replace(mixture=mixture)  # type: ignore[arg-type]
        record = _header(problem, window.rig) | {
            "plan": plan._replace(tuned=tuned)._asdict(),
            "ensemble": window.state.checkpoint().to_record(),
        }

        def rows_from(first: int) -> dict[str, np.ndarray]:
            draws = window.draws(first)
            return {"positions": draws.positions, "logdensities": draws.logdensities}

        self.file.save(record, plan.number, rows_from)

    def load(self, problem: Problem, rig: Rig) -> tuple[Problem, Window | None]:
        """The saved run's start, walkers, key and ledger replace those in `problem` and `rig`.

        There is no window if it was still searching.
        """
        record, rows = self.file.load(lambda record: record.get("plan", {}).get("number"))
        if not np.array_equal(record["bounds"], limits(problem.bounds)):
            raise ValueError(
                f"{self.file.path} holds a run of {len(record['bounds'])} parameters with bounds "
                f"{record['bounds'].tolist()}. Pass those, or give this run another checkpoint"
            )
        problem = problem._replace(start=record["start"], walkers=record["walkers"])
        rig.key = Key.from_record(*record["key"])
        rig.ledger.restore(record["ledger"])
        rig.outside.restore(record["outside"])
        if "plan" not in record:
            first = rig.ledger.scans["value"][: len(problem.start)]
            if len(first) and first.max() > -np.inf:
                walkers = Walkers(problem.start[: len(first)], first)
                self._require_same_target(rig, walkers)
            return problem, None
        ensemble, plan = Checkpoint.from_record(record["ensemble"]), _plan(record["plan"])
        self._require_same_target(rig, ensemble.walkers, History(**rows))
        state = rig.resume(ensemble, plan.tuned.mixture)
        return problem, Window(rig, plan, state, History(**rows))

    def _require_same_target(self, rig: Rig, walkers: Walkers, *draws: History) -> None:
        """A changed prior may differ only in a tail, or only where it was -inf."""
        dim = walkers.positions.shape[1]
        parts: list[Walkers | History] = [walkers, *draws]
        positions = np.concatenate([part.positions.reshape(-1, dim) for part in parts])
        values = np.concatenate([part.logdensities.ravel() for part in parts])
        require_same_density(rig.target, positions, values, self.file.path, in_tails=True)
        for position in rig.outside.witnesses:
            value = attempt(rig.target, position)
            # Where it underflows, compiled code and Python may disagree.
            if isinstance(value, float) and value > values.max() - _NEGLIGIBLE - dim:
                raise another_density(self.file.path, -np.inf, value)


def _header(problem: Problem, rig: Rig) -> dict[str, Any]:
    return {
        "start": problem.start,
        "bounds": limits(problem.bounds),
        "walkers": problem.walkers,
        "key": rig.key.to_record(),
        "ledger": rig.ledger.to_record(),
        "outside": rig.outside.to_record(),
    }


def _plan(record: dict[str, Any]) -> Plan:
    """Named tuples come back from a file as plain ones."""
    (peaks, *remarks), (mixture, *tuned) = record["findings"], record["tuned"]
    return Plan(**record)._replace(
        findings=Findings(list(map(Peak._make, peaks)), *remarks),
        samples=list(map(Sample._make, record["samples"])),
        tuned=Tuned(catalogue.rebuild(mixture, RecordedFlowMove), *tuned),
    )
