"""One run of `fit`: the search, then windows until one passes the gate, review and audit."""

import math

import numpy as np

from ensemblemcmc.diagnostics.convergence import FEWEST_TIMES
from ensemblemcmc.ensemble.update import Walkers
from ensemblemcmc.fitting.adaptation import Adapter
from ensemblemcmc.fitting.audit import Audit
from ensemblemcmc.fitting.checkpoint import Recorder
from ensemblemcmc.fitting.problem import Problem
from ensemblemcmc.fitting.report import report
from ensemblemcmc.fitting.review import Hopeless, Review, require_resolved, review
from ensemblemcmc.fitting.rig import AUDIT, SEARCH, Rig
from ensemblemcmc.fitting.search.scanner import Scanner
from ensemblemcmc.fitting.search.scouting import Start
from ensemblemcmc.fitting.search.seeding import search
from ensemblemcmc.fitting.search.tasks import perform
from ensemblemcmc.fitting.window import Window
from ensemblemcmc.results.progress import LimitReached, Progress
from ensemblemcmc.results.result import Result
from ensemblemcmc.results.stopping import carry
from ensemblemcmc.targets.bounds import from_free, to_free
from ensemblemcmc.targets.outside import Failure, attempt, cutting_failure

_MISSED_REGION = (
    "An audit found probability in a narrow or remote region that the draws had missed, such as "
    "the neck of a funnel, so sampling began again. Other parameters might sample much faster."
)
_FUNNEL = (
    "Audits keep finding probability that the draws miss, and the posterior is far narrower in "
    "some places than in others, as a funnel is. Write hierarchical parameters in non-centred "
    "form: sample z, and set x = mean + scale * z."
)


class Run:
    """Its state is the window and the rig's ledger. Both are whole at any interrupt."""

    def __init__(
        self, problem: Problem, rig: Rig, progress: Progress, recorder: Recorder | None
    ) -> None:
        self._window = None
        if recorder and recorder.file.exists():
            problem, self._window = recorder.load(problem, rig)
        self._problem, self._rig, self._progress, self._recorder = problem, rig, progress, recorder
        self._searcher: Scanner | None = None
        self._adapter = Adapter(rig, problem, self._pause)
        self._abandoned: Window | None = None  # the window before this one
        scans = rig.ledger.scans
        progress.restart_at(self._window.total_evaluations if self._window else len(scans))

    def complete(self) -> Result:
        try:
            return self._converge()
        except Hopeless as reason:
            return self._report(self._window, [str(reason)])
        except LimitReached as limit:
            return self._cut_short(str(limit))
        except KeyboardInterrupt:
            return self._cut_short("was interrupted")
        except Exception as error:
            if self._window:
                self._window.state.recover()
                carry(error, self._cut_short(f"was stopped by {type(error).__name__}"))
            raise
        finally:
            self._save()

    def _converge(self) -> Result:
        window = self._window or self._adopt(self._search())
        while True:
            self._fill(window)
            require_resolved(window.draws().positions, self._problem)
            result = self._report(window, [])
            found = review(result, self._problem)
            if not (window.plan.may_report and result.verdict.converged and not found.objections):
                following = self._adapter.after(window, found)
            elif (following := self._audited(window, found)).plan.audited == window.length:
                last = self._report(self._adopt(following), [])  # whose draws are judged already
                return result.replace(
                    evaluations=last.evaluations, notes=last.notes, metadata=last.metadata
                )
            self._announce(following, window.evaluations / found.done)
            if following.plan.number > window.plan.number:
                self._abandoned = window
            window = self._adopt(following)

    def _adopt(self, window: Window) -> Window:
        self._window = window
        self._rig.ledger.clear()
        return window

    def _search(self) -> Window:
        problem, rig = self._problem, self._rig
        rig.expect(1, problem.start)  # which compiles only if the user insists
        scanner = self._searcher = self._scanner(spent=0)
        points, log_jacobians = to_free(problem.bounds, problem.start)
        start = Start(points, scanner.at_start(problem.start) + log_jacobians)
        task = search(start, problem.bounds, problem.walkers, rig.generator(SEARCH))
        findings, points = perform(task, scanner.heights)
        positions = from_free(problem.bounds, points)[0]
        require_resolved(positions[None], problem)
        walkers = Walkers(positions, scanner.at(positions))
        self._progress.announce("warming up", None)
        return self._adapter.first(findings, walkers, scanner.evaluations)

    def _fill(self, window: Window) -> None:
        def pause() -> None:
            self._pause(window.total_evaluations)

        while window.length < window.plan.draws:
            pause()
            window.advance(math.ceil(self._progress.evaluations_left / window.sweep_cost), pause)

    def _audited(self, window: Window, found: Review) -> Window:
        """The same window marked as sound, or else a new one whose moves cover what it missed."""
        plan, problem = window.plan, self._problem
        if plan.audited == window.length:
            return window
        scanner = self._scanner(window.total_evaluations)
        audit = Audit(window.draws(), plan.tuned.mixture, problem.bounds, problem.needed_ess)
        gaps = perform(audit.gaps(self._rig.generator(AUDIT, plan.number)), scanner.heights)
        spent = plan.spent + scanner.evaluations
        if not gaps:
            spent = self._probe_failures(window, spent)
            return window.replanned(spent=spent, audited=window.length)
        # Each further audit would be one more chance to overlook what is known to be there.
        if audit.spans_many_scales and _MISSED_REGION in plan.findings.notes:
            self._progress.count(spent + window.evaluations)
            raise Hopeless(_FUNNEL)
        findings = plan.findings.adding(_MISSED_REGION, [p for gap in gaps for p in gap.peaks])
        return self._adapter.relearned(window.replanned(spent=spent, findings=findings), found)

    def _probe_failures(self, window: Window, spent: int) -> int:
        """Raise `Hopeless` if forgiven failures may have cut off probability. Adds to `spent`."""
        rig = self._rig

        def evaluate(position: np.ndarray) -> float | Failure:
            nonlocal spent
            spent += 1
            self._progress.count(spent + window.evaluations)
            return attempt(rig.target, position)

        if known := rig.outside.failure:
            draws = window.draws()
            heights = draws.logdensities.ravel()
            samples = draws.positions.reshape(len(heights), -1)
            if failure := cutting_failure(evaluate, samples, heights, rig.bounds, known):
                raise Hopeless(failure.objection)
        return spent

    def _scanner(self, spent: int) -> Scanner:
        return Scanner(self._rig, self._problem, lambda used: self._pause(spent + used))

    def _announce(self, window: Window, forecast: float) -> None:
        plan = window.plan
        total = plan.spent + max(forecast, plan.draws * plan.thin * window.sweep_cost)
        self._progress.announce("sampling" if plan.promise else "warming up", total)

    def _pause(self, evaluations: int) -> None:
        self._progress.pause(evaluations)
        if self._recorder and self._recorder.file.is_due:
            self._save()

    def _save(self) -> None:
        if self._recorder and self._window:
            self._window.state.recover()
            self._recorder.save_window(self._problem, self._window)
        elif self._recorder and self._searcher:
            self._recorder.save_search(self._problem, self._rig)

    def _cut_short(self, cause: str) -> Result:
        """The draws of the longer of the last two windows."""
        windows = [window for window in (self._window, self._abandoned) if window]
        window = max(windows, key=lambda window: window.state.sweep_count, default=None)
        when = "before it had finished" if window and window.plan.may_report else "during warm-up"
        mend = " Call fit again with this checkpoint to go on." if self._recorder else ""
        objections = [f"The run {cause} {when}.{mend}"]
        if window and window.length >= FEWEST_TIMES:
            objections += review(self._report(window, []), self._problem).objections
        return self._report(window, objections)

    def _report(self, window: Window | None, objections: list[str]) -> Result:
        searched = self._searcher.evaluations if self._searcher else 0
        counted = self._window.total_evaluations if self._window else searched
        self._progress.count(max(self._progress.evaluations, counted))
        evaluations = self._progress.evaluations + self._rig.checking_calls
        return report(self._problem, self._rig, window, evaluations, objections)
