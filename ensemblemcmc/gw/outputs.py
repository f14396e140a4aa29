"""A finished run, and the files that it writes."""

import glob
import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ensemblemcmc.gw.guard import Parity
from ensemblemcmc.gw.parameters import DERIVED_NAMES, NAMES, derived
from ensemblemcmc.gw.sampling.production import least_ess
from ensemblemcmc.gw.sampling.settings import Settings
from ensemblemcmc.gw.setup import Setup
from ensemblemcmc.reporting import warn
from ensemblemcmc.results.extras import import_extra
from ensemblemcmc.results.result import Result
from ensemblemcmc.storage.disk import naming

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1
SAMPLES_FILE = "samples.npz"
_FEWEST_DRAWS_TO_PLOT = 20
_OVERLAID_BINS = 30  # with more, the noise of several contours hides their differences


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """`result` holds the draws, and their log likelihoods relative to the injection's."""

    setup: Setup
    settings: Settings
    result: Result
    parity: Parity | None  # at the final draws, if there are any
    seconds: dict[str, float]  # by stage
    was_interrupted: bool = False  # by Ctrl-C

    @property
    def converged(self) -> bool:
        return self.result.converged

    def with_derived(self) -> Result:
        """`result` with m1, m2 and chi_eff as further parameters."""
        positions = _extended(self.result.positions)
        return self.result.replace(positions=positions, names=NAMES + DERIVED_NAMES)

    def plot_corner(self, **options: Any) -> "Figure":
        """Of `with_derived`, with the truth marked."""
        truths = _extended(self.setup.problem.truth).tolist()
        return self.with_derived().plot_corner(truths=truths, **options)

    def report(self) -> dict[str, Any]:
        """What timings.json holds."""
        result, has_draws = self.result, bool(self.result.samples.size)
        return {
            **describe(self.setup),
            "converged": self.converged,
            "reasons": list(result.reasons),
            "notes": list(result.notes),
            "seconds": self.seconds,
            "evaluations": result.evaluations,
            **result.metadata,
            "max_rhat": _finite(result.verdict.rhat.max()) if has_draws else None,
            "min_ess": _finite(least_ess(result).min()) if has_draws else None,
            "final_parity_error": self.parity and self.parity.error,
            "settings": asdict(self.settings),
        }

    def save(self, directory: str | os.PathLike[str], plot: bool = True) -> None:
        """Write samples.npz, timings.json and corner.png, in place of an earlier run's."""
        directory, result = Path(directory), self.result
        directory.mkdir(parents=True, exist_ok=True)
        most = self.settings.max_saved_samples
        kept = slice(None, None, max(1, math.ceil(result.logdensities.size / most)))
        with replacing(directory / SAMPLES_FILE) as partial:
            np.savez(
                partial,
                version=FORMAT_VERSION,
                names=NAMES,
                samples=result.positions[kept].reshape(-1, len(NAMES))[:most],
                log_prob=result.logdensities[kept].ravel()[:most],
                truth=self.setup.problem.truth,
                rhat=result.verdict.rhat,
                ess=least_ess(result),
                snr=self.setup.injection.snr,
                converged=self.converged,
            )
        save_report(directory / "timings.json", self.report())
        if plot and len(result.positions) >= _FEWEST_DRAWS_TO_PLOT:
            save_corner(directory / "corner.png", {self.settings.kernel: self})
        else:
            (directory / "corner.png").unlink(missing_ok=True)

    def __repr__(self) -> str:
        return f"{self.setup}\n{self.result}"


def describe(setup: Setup) -> dict[str, Any]:
    return {
        "version": FORMAT_VERSION,
        "problem": asdict(setup.problem),
        "snr": setup.injection.snr,
        "distance": setup.injection.distance,
        "duration": setup.injection.segment,
        "bins": setup.bins,
        "epsilon": setup.binning.epsilon,
        "parity_error": setup.parity.error,
        "fringes": len(setup.posterior.chart.turns),
        "log_evidence": setup.pilot.log_evidence,
    }


def save_report(path: Path, report: Mapping[str, Any]) -> None:
    with replacing(path) as partial:
        partial.write_text(
            json.dumps(report, indent=2, default=lambda number: number.item()) + "\n"
        )


def save_corner(path: Path, runs: Mapping[str, Run]) -> None:
    """One corner plot of runs on one problem, by label. Without the plot extra, it only warns."""
    try:
        pyplot = import_extra("matplotlib.pyplot", "plot")
        import_extra("corner", "plot")
    except ModuleNotFoundError as error:
        warn(f"{path} was not drawn. {error}")
        return
    first, *others = runs.values()
    figure = _overlaid(runs) if others else first.plot_corner()
    with replacing(path) as partial:
        figure.savefig(partial)
    pyplot.close(figure)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only once it is whole."""
    _remove_leftovers(path)
    partial = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        with naming(str(path)):
            yield partial
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _remove_leftovers(path: Path) -> None:
    """The partial files of writers that were killed."""
    for partial in path.parent.glob(f".*.{glob.escape(path.name)}"):
        writer = partial.name[1 : -len(path.name) - 1]
        if writer.isdecimal():
            with suppress(PermissionError, OverflowError):  # another user's, or not a process
                try:
                    os.kill(int(writer), 0)
                except ProcessLookupError:
                    partial.unlink(missing_ok=True)


def _overlaid(runs: Mapping[str, Run]) -> "Figure":
    style = {"bins": _OVERLAID_BINS, "fill_contours": False, "plot_density": False}
    figure: Any = None
    for index, (label, run) in enumerate(runs.items()):
        figure = run.plot_corner(fig=figure, color=f"C{index}", truth_color="black", **style)
        figure.axes[1].plot([], [], color=f"C{index}", label=label)
    figure.legend(loc="upper right", fontsize="xx-large")
    return figure


def _extended(parameters: np.ndarray) -> np.ndarray:
    return np.concatenate([parameters, derived(parameters)], axis=-1)


def _finite(number: float) -> float | None:
    return float(number) if math.isfinite(number) else None
