"""The one result type of every sampler."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.checks import finite_number, whole_number
from ensemblemcmc.diagnostics.convergence import Verdict, check_convergence
from ensemblemcmc.diagnostics.inputs import as_per_draw, as_positions, parameter_names
from ensemblemcmc.diagnostics.wording import counted, listing
from ensemblemcmc.results import export
from ensemblemcmc.results.plots import corner, trace
from ensemblemcmc.results.plots.axes import finished
from ensemblemcmc.results.summary import DEFAULT_QUANTILES, Summary, index_of, wrapped
from ensemblemcmc.storage.records import RecordFile

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RECORD_KIND = "result"
_RECORD_VERSION = 1
_UNSEEN_BY_GATE = {"evaluations", "notes", "objections", "statistics", "metadata"}


class Result:
    """Draws from a posterior, without the warm-up, and whether they can be trusted.

    The arrays are read-only views of those given, not copies. Each argument is an attribute.

    Args:
        positions: shape (draws, walkers or chains, dim). There may be no draws.
        logdensities: shape (draws, walkers or chains).
        coupled: True for the walkers of one ensemble, False for independent chains.
        evaluations: every call of the target, warm-up included.
        names: one for each parameter; x0, x1, ... by default.
        required_ess: the bulk and tail effective sample size that `converged` requires.
        notes: sentences from the sampler on what it did, such as rescuing walkers.
        objections: the sampler's own reasons to withhold convergence, as sentences.
        statistics: arrays whose shapes start with (draws, walkers or chains). Use ArviZ's names
            where it has one: "diverging", "n_steps", "tree_depth", "energy", "step_size".
        metadata: numbers, strings, arrays and None, or lists, tuples and dicts of them.
    """

    def __init__(
        self,
        positions: ArrayLike,
        logdensities: ArrayLike,
        *,
        coupled: bool,
        evaluations: int,
        names: Iterable[str] | None = None,
        required_ess: float = 400,
        notes: Iterable[str] = (),
        objections: Iterable[str] = (),
        statistics: Mapping[str, ArrayLike] | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        finite_number("required_ess", required_ess, at_least=0)
        self.positions = _read_only(as_positions(positions))
        self.logdensities = _read_only(as_per_draw(logdensities, self.positions, "logdensities"))
        self.coupled = bool(coupled)
        self.evaluations = whole_number("evaluations", evaluations)
        self.names = parameter_names(names, self.positions.shape[2])
        self.required_ess = required_ess
        self.notes = _strings(notes)
        self.objections = _strings(objections)
        self.statistics = {
            name: _read_only(as_per_draw(values, self.positions, name, scalar=False))
            for name, values in (statistics or {}).items()
        }
        self.metadata = dict(metadata or {})

    @cached_property
    def verdict(self) -> Verdict:
        """What the convergence gate finds in the draws. It leaves out the sampler's objections."""
        return check_convergence(
            self.positions,
            self.logdensities,
            coupled=self.coupled,
            ess=self.required_ess,
            names=self.names,
        )

    @property
    def reasons(self) -> tuple[str, ...]:
        """Why the run has not converged. Empty if it has."""
        return self.objections + self.verdict.reasons

    @property
    def converged(self) -> bool:
        """Whether the draws pass the convergence gate and the sampler has no objection."""
        return not self.objections and self.verdict.converged

    @property
    def samples(self) -> np.ndarray:
        """The draws of all walkers together, with shape (draws * walkers, dim)."""
        return self.positions.reshape(-1, len(self.names))

    def __getitem__(self, name: str) -> np.ndarray:
        """One parameter's column of `samples`."""
        return self.positions[:, :, index_of(name, self.names)].reshape(-1)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def replace(self, **changes: Any) -> Self:
        """A result with some of the constructor's arguments changed, and judged accordingly."""
        result = type(self)(**self._arguments() | changes)
        if "verdict" in vars(self) and changes.keys() <= _UNSEEN_BY_GATE:
            result.verdict = self.verdict
        return result

    def summary(self, quantiles: Iterable[float] = DEFAULT_QUANTILES) -> Summary:
        """Each parameter's estimates, their Monte Carlo errors and its diagnostics."""
        return Summary(
            self.positions, self.coupled, self.names, self.verdict, quantiles, self._remarks()
        )

    def plot_corner(
        self,
        names: Iterable[str] | None = None,
        truths: Mapping[str, float] | Iterable[float | None] | None = None,
        **options: Any,
    ) -> "Figure":
        """The 1-D and 2-D marginals of up to 32 parameters: all, or those in `names`.

        Titles give the median and the central 68%; contours hold 68% and 95% of the draws shown.
        `truths` are by name, or one for each parameter shown. `options` go to `corner.corner`.
        """
        chosen = self._choose(names, corner.MOST_PARAMETERS)
        samples = np.column_stack([self[name] for name in chosen])
        ess = np.median(np.nan_to_num(self.verdict.ess_bulk))
        figure = corner.plot_corner(samples, chosen, self._truths(truths, chosen), ess, options)
        return finished(figure, self.converged)

    def plot_trace(self, names: Iterable[str] | None = None) -> "Figure":
        """The course of the log density and of up to 100 parameters: all, or those in `names`."""
        chosen = self._choose(names, trace.MOST_PARAMETERS)
        rows = [(name, self.positions[:, :, index_of(name, self.names)]) for name in chosen]
        rows.append(("log density", self.logdensities))
        divergent_draws = np.unique(np.nonzero(self.statistics.get("diverging", []))[0])
        figure = trace.plot_trace(rows, self._noun, self.verdict.stuck.indices, divergent_draws)
        return finished(figure, self.converged)

    def to_arviz(self) -> Any:
        """A copy as ArviZ's `InferenceData` (0.x) or `DataTree` (1.x), with a chain a walker.

        ArviZ takes chains to be independent: for coupled walkers, rely on `summary` instead of
        its R-hat, effective sample sizes and errors.
        """
        groups = {
            "posterior": dict(zip(self.names, np.moveaxis(self.positions, 2, 0), strict=True)),
            "sample_stats": {"lp": self.logdensities, **self.statistics},
        }
        attributes = {  # netCDF has no booleans
            "inference_library": "ensemblemcmc",
            "coupled": int(self.coupled),
            "converged": int(self.converged),
            "evaluations": self.evaluations,
            "remarks": "\n".join(self._remarks()),
        }
        return export.to_arviz(groups, attributes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an HDF5 file. It replaces an earlier result, but never a file of another kind."""
        RecordFile(path, _RECORD_KIND, _RECORD_VERSION).save(self._arguments())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read what `save` wrote. No code is run from the file."""
        return cls(**RecordFile(path, _RECORD_KIND, _RECORD_VERSION).load())

    def __repr__(self) -> str:
        draws, walkers, dim = self.positions.shape
        size = (
            f"Result: {counted(draws, 'draw')} of {counted(walkers, self._noun)}, "
            f"{counted(self.evaluations, 'evaluation')}"
        )
        parameters = f"{counted(dim, 'parameter')}: {listing(self.names, limit=8)}"
        return wrapped([size, parameters, *self._remarks()])

    @property
    def _noun(self) -> str:
        return "walker" if self.coupled else "chain"

    def _remarks(self) -> list[str]:
        """The verdict and the notes, a line each."""
        if self.converged:
            ess = min(self.verdict.ess_bulk.min(), self.verdict.ess_tail.min())
            lines = [f"Converged, with at least {int(ess):,} effective samples of each parameter."]
        else:
            lines = ["NOT CONVERGED: do not rely on these draws."]
            lines += [f"- {reason}" for reason in self.reasons]
        return lines + [f"Note: {note}" for note in self.notes]

    def _choose(self, names: Iterable[str] | None, limit: int) -> tuple[str, ...]:
        chosen = self.names if names is None else _strings(names)
        if not len(self.positions):
            raise ValueError("There are no draws to plot: the run stopped before it kept any.")
        if not 1 <= len(chosen) <= limit:
            raise ValueError(
                f"This plot shows 1 to {limit} parameters, not {len(chosen)}. "
                "Choose them with names=[...]."
            )
        return chosen

    def _truths(
        self, truths: Mapping[str, float] | Iterable[float | None] | None, chosen: tuple[str, ...]
    ) -> list[float | None]:
        if truths is None or isinstance(truths, Mapping):
            by_index = {index_of(name, self.names): value for name, value in (truths or {}).items()}
            return [by_index.get(index_of(name, self.names)) for name in chosen]
        if len(values := list(truths)) != len(chosen):
            raise ValueError(
                f"truths has {len(values)} entries, but {len(chosen)} parameters are shown. "
                "Give one for each, or a dict by name."
            )
        return values

    def _arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _ARGUMENTS}


_ARGUMENTS = (
    "positions",
    "logdensities",
    "coupled",
    "evaluations",
    "names",
    "required_ess",
    "notes",
    "objections",
    "statistics",
    "metadata",
)


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def _strings(text: Iterable[str]) -> tuple[str, ...]:
    return (text,) if isinstance(text, str) else tuple(map(str, text))
