"""The one result type of every sampler."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.checks import whole_number
from ensemblemcmc.diagnostics.convergence import Verdict, check_convergence, check_ess
from ensemblemcmc.diagnostics.inputs import as_per_draw, as_positions, parameter_names
from ensemblemcmc.diagnostics.wording import counted, listing
from ensemblemcmc.results.summary import DEFAULT_QUANTILES, Summary, index_of, summarize, wrapped
from ensemblemcmc.storage.records import RecordFile

_RECORD_KIND = "result"
_RECORD_VERSION = 1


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
        check_ess(required_ess)
        self.positions = _read_only(as_positions(positions))
        self.logdensities = _read_only(as_per_draw(logdensities, self.positions, "logdensities"))
        self.coupled = bool(coupled)
        self.evaluations = whole_number("evaluations", evaluations)
        self.names = parameter_names(names, self.positions.shape[2])
        self.required_ess = required_ess
        self.notes = _sentences(notes)
        self.objections = _sentences(objections)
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
        """A result with some of the constructor's arguments changed, which is judged afresh."""
        return type(self)(**self._arguments() | changes)

    def summary(self, quantiles: Iterable[float] = DEFAULT_QUANTILES) -> Summary:
        """Each parameter's estimates, their Monte Carlo errors and its diagnostics."""
        return summarize(self.positions, self.coupled, self.names, quantiles, self._remarks())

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


def _sentences(text: Iterable[str]) -> tuple[str, ...]:
    return (text,) if isinstance(text, str) else tuple(map(str, text))
