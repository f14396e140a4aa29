"""A window as the result that users see."""

import numpy as np

from ensemblemcmc.diagnostics.wording import listing
from ensemblemcmc.ensemble.records import History
from ensemblemcmc.factors import inverse
from ensemblemcmc.fitting.problem import Problem
from ensemblemcmc.fitting.rig import Rig
from ensemblemcmc.fitting.search.atlas import Peak
from ensemblemcmc.fitting.search.seeding import Findings
from ensemblemcmc.fitting.window import Window
from ensemblemcmc.results.result import Result
from ensemblemcmc.targets.bounds import to_free

_MODE_SAMPLE = 20_000


def report(
    problem: Problem, rig: Rig, window: Window | None, evaluations: int, objections: list[str]
) -> Result:
    """Without a window, the result has no draws."""
    shape = 0, problem.walkers, len(problem.names)
    draws = window.draws() if window else History(np.empty(shape), np.empty(shape[:2]))
    findings = window.plan.findings if window else Findings([], [], [])
    notes = findings.notes + _modes(problem, findings.peaks, draws.positions.reshape(-1, shape[2]))
    if failure := rig.outside.failure:
        notes.append(failure.note)
    return Result(
        draws.positions,
        draws.logdensities,
        coupled=True,
        evaluations=evaluations,
        names=problem.names,
        required_ess=problem.ess,
        notes=notes,
        objections=[*objections, *findings.objections],
        metadata={
            "sampler": "ensemble",
            "warmup_evaluations": evaluations - (window.evaluations if window else 0),
            "thin": window.plan.thin if window else 1,
            "moves": window.plan.tuned.shares if window else {},
            "compiled": rig.target.is_compiled,
        },
    )


def _modes(problem: Problem, peaks: list[Peak], samples: np.ndarray) -> list[str]:
    tops = [peak for peak in peaks if peak.is_top]
    modes = np.array([top.mode for top in tops])
    if not len(samples) or (count := modes.max() + 1) == 1:
        return []
    points = to_free(problem.bounds, samples[:: 1 + len(samples) // _MODE_SAMPLE])[0]
    distances = [
        np.linalg.norm(inverse(top.cholesky) @ (points - top.mean).T, axis=0) for top in tops
    ]
    shares = np.sort(np.bincount(modes[np.argmin(distances, axis=0)], minlength=count))[::-1]
    words = listing((f"{share:.1%}" for share in shares / len(points)), limit=5)
    return [f"The search found {count} peaks. Their shares of the draws are {words}."]
