"""All that a run needs and no kernel changes: the data, the bins and the chart."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.checks import whole_number
from ensemblemcmc.compiling.cache import source_stamp
from ensemblemcmc.gw.binning import NODES_PER_BIN, bin_edges, binned_nodes
from ensemblemcmc.gw.chart import Chart
from ensemblemcmc.gw.errors import UnresolvedError
from ensemblemcmc.gw.guard import Parity, check_pilot
from ensemblemcmc.gw.injection import Injection
from ensemblemcmc.gw.likelihood import Nodes, log_likelihoods
from ensemblemcmc.gw.options import option, require_positive
from ensemblemcmc.gw.parameters import to_sources
from ensemblemcmc.gw.phenomd.binary import Frequency
from ensemblemcmc.gw.pilot import Pilot
from ensemblemcmc.gw.posterior import Posterior
from ensemblemcmc.gw.problem import Problem
from ensemblemcmc.gw.survey import plain_chart, survey
from ensemblemcmc.storage.errors import FileInUseError, FormatError
from ensemblemcmc.storage.records import RecordFile

_REFINEMENT = 4
_NEGLIGIBLE_LOG_SHARE = -5.0
# Above this, the posterior fills so much of the prior that chains need no guide to it.
_BROAD_LOG_EVIDENCE = -4.0


@dataclass(frozen=True, kw_only=True)
class Binning:
    """How finely the band is divided, and how often that may be refined."""

    epsilon: float = option(1.0, "most radians of the phase bound across one bin")
    chi: float = option(1.0, "turns of each post-Newtonian term in that bound")
    max_rb_refinements: int = option(4, "times that the parity guard may quarter epsilon", int)

    def __post_init__(self) -> None:
        require_positive(self, "epsilon", "chi")
        whole_number("max_rb_refinements", self.max_rb_refinements)


@dataclass(frozen=True, eq=False, repr=False)
class Setup:
    """What `prepare` returns. Runs that share one sample the very same likelihood."""

    injection: Injection
    binning: Binning  # as it stands after any refinements
    posterior: Posterior
    pilot: Pilot
    parity: Parity

    @property
    def problem(self) -> Problem:
        return self.injection.problem

    @property
    def bins(self) -> int:
        return len(self.posterior.nodes.gain) // NODES_PER_BIN

    def log_likelihood(self, parameters: ArrayLike) -> np.ndarray:
        """The binned form of `injection.log_likelihood`."""
        sources = to_sources(parameters)
        totals = log_likelihoods(sources.reshape(-1, 4), self.posterior.nodes)
        return totals.reshape(sources.shape[:-1])[()]

    def refined(self, pause: Callable[[], None]) -> "Setup | None":
        """A setup with finer bins that passes the guard, unless the refinements run out."""
        setup = self
        while left := setup.binning.max_rb_refinements:
            pause()
            epsilon = setup.binning.epsilon / _REFINEMENT
            binning = replace(setup.binning, epsilon=epsilon, max_rb_refinements=left - 1)
            if (setup := _attempt(self.injection, binning, pause)).parity.passed:
                return setup
        return None

    def __repr__(self) -> str:
        return (
            f"SNR {self.injection.snr:.2f} at {self.injection.distance:.6g} Mpc; "
            f"{len(self.injection.band):,} frequencies in {self.bins:,} bins; {self.parity}"
        )


def prepare(
    problem: Problem | None = None,
    binning: Binning | None = None,
    cache: str | os.PathLike[str] | None = None,
    *,
    pause: Callable[[], None] = lambda: None,
) -> Setup:
    """Inject, bin and survey, refining the bins until the parity guard passes.

    `cache` is a directory that keeps setups for other processes. `pause` is called before each
    refinement and at each further fringe, and may raise to give up.
    """
    injection, binning = Injection(problem or Problem()), binning or Binning()
    if cache is None:
        return _guarded(injection, binning, pause)
    key = digest(injection.problem, binning, injection.psd, source_stamp([__name__]))
    Path(cache).mkdir(parents=True, exist_ok=True)
    records = RecordFile(Path(cache, f"setup-{key}.h5"), "gw setup")
    if records.file.exists():
        try:
            return _from_record(injection, records.load())
        except FormatError:  # damaged, and nothing in it is hard to replace
            Path(records.file.path).unlink(missing_ok=True)
    setup = _guarded(injection, binning, pause)
    parts = {"posterior": setup.posterior, "parity": setup.parity}
    with suppress(FileInUseError):  # another process is saving the same setup
        records.save(parts | {"binning": asdict(setup.binning)})
    return setup


def digest(*parts: Any) -> str:
    """A short name for nested tuples of arrays, and of values that `repr` spells out in full."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hashed.update(np.ascontiguousarray(part).data)
        else:
            hashed.update((digest(*part) if isinstance(part, tuple) else repr(part)).encode())
    return hashed.hexdigest()[:16]


def _guarded(injection: Injection, binning: Binning, pause: Callable[[], None]) -> Setup:
    first = _attempt(injection, binning, pause)
    if setup := first if first.parity.passed else first.refined(pause):
        return setup
    raise UnresolvedError(
        f"relative binning failed its parity guard after {binning.max_rb_refinements} refinements "
        f"of epsilon = {binning.epsilon:g}. Raise max_rb_refinements, or narrow the prior"
    )


def _attempt(injection: Injection, binning: Binning, pause: Callable[[], None]) -> Setup:
    nodes = binned_nodes(injection, bin_edges(injection, binning.epsilon, binning.chi))
    posterior = Posterior(nodes, survey(nodes, injection.problem, pause))
    pilot = Pilot.of(posterior)
    # Templates that miss the signal have, averaged over noise, the likelihood of no signal.
    if injection.null_log_likelihood - pilot.log_evidence > _NEGLIGIBLE_LOG_SHARE:
        if pilot.log_evidence < _BROAD_LOG_EVIDENCE:
            raise UnresolvedError(
                f"at SNR {injection.snr:.3g} the signal is too weak for this prior: chance fits "
                "far from it, which the chains would not visit, may hold part of the posterior. "
                "Make the source louder or the prior narrower"
            )
        posterior = Posterior(nodes, plain_chart(posterior.chart.prior))
        pilot = Pilot.of(posterior)
    return Setup(injection, binning, posterior, pilot, check_pilot(injection, pilot))


def _from_record(injection: Injection, record: dict[str, Any]) -> Setup:
    (hertz, *nodes), chart = record["posterior"]
    posterior = Posterior(Nodes(Frequency(*hertz), *nodes), Chart(*chart))
    binning, parity = Binning(**record["binning"]), Parity(*record["parity"])
    return Setup(injection, binning, posterior, Pilot.of(posterior), parity)
