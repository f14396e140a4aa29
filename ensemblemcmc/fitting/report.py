"""A window as the result that users see."""

import numpy as np

from ensemblemcmc.diagnostics.wording import listing
from ensemblemcmc.ensemble.records import History
from ensemblemcmc.fitting.factors import inverse
from ensemblemcmc.fitting.problem import Problem
from ensemblemcmc.fitting.search.atlas import Peak
from ensemblemcmc.fitting.window import Window
from ensemblemcmc.results.result import Result
from ensemblemcmc.targets.bounds import to_free

_MODE_SAMPLE = 20_000
_FORGIVEN = (
    "The log density failed at some points far from the posterior, which were taken to be outside "
    "its support: for one, it {}. Pass bounds to keep it from them, or mend it if it should "
    "work there."
)


def report(
    problem: Problem, window: Window | None, evaluations: int, objections: list[str]
) -> Result:
    """Without a window, the result has no draws."""
    shape = 0, problem.walkers, len(problem.names)
    draws = window.draws() if window else History(np.empty(shape), np.empty(shape[:2]))
    result = Result(
        draws.positions,
        draws.logdensities,
        coupled=True,
        evaluations=evaluations,
        names=problem.names,
        required_ess=problem.ess,
        objections=objections,
    )
    if not window:
        return result
    plan = window.plan
    notes = plan.findings.notes + _modes(problem, plan.findings.peaks, result.samples)
    if failure := window.rig.outside.failure:
        notes.append(_FORGIVEN.format(failure))
    return result.replace(
        notes=notes,
        objections=[*objections, *plan.findings.objections],
        metadata={
            "warmup_evaluations": evaluations - window.evaluations,
            "thin": plan.thin,
            "moves": plan.tuned.shares,
            "compiled": window.rig.target.is_compiled,
        },
    )


def _modes(problem: Problem, peaks: list[Peak], samples: np.ndarray) -> list[str]:
    tops = [peak for peak in peaks if peak.is_top]
    modes = np.array([top.mode for top in tops])
    count = modes.max() + 1
    if count == 1 or not len(samples):
        return []
    points = to_free(problem.bounds, samples[:: 1 + len(samples) // _MODE_SAMPLE])[0]
    distances = [
        np.linalg.norm(inverse(top.cholesky) @ (points - top.mean).T, axis=0) for top in tops
    ]
    shares = np.sort(np.bincount(modes[np.argmin(distances, axis=0)], minlength=count))[::-1]
    words = listing((f"{share:.1%}" for share in shares / len(points)), limit=5)
    return [f"The search found {count} peaks. Their shares of the draws are {words}."]
