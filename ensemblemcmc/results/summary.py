"""The table of estimates and diagnostics, with one row for each parameter."""

import textwrap
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from ensemblemcmc.diagnostics.convergence import Verdict
from ensemblemcmc.diagnostics.estimates import check_probability
from ensemblemcmc.diagnostics.marginal import Marginal, marginals
from ensemblemcmc.diagnostics.wording import listing
from ensemblemcmc.results.rounding import rounded

DEFAULT_QUANTILES = (0.05, 0.5, 0.95)
_TEXT_WIDTH = 100


class Summary:
    """Prints as a table, followed by the verdict. Each array has one entry for each parameter.

    The arrays are `mean`, `sd`, `mcse_mean`, `mcse_sd`, `ess_bulk`, `ess_tail` and `rhat`.
    `quantiles` and `mcse_quantiles` hold one for each probability.
    """

    def __init__(
        self,
        positions: np.ndarray,
        coupled: bool,
        names: tuple[str, ...],
        verdict: Verdict,
        quantiles: Iterable[float],
        remarks: Iterable[str],
    ) -> None:
        probabilities = [float(probability) for probability in quantiles]
        for probability in probabilities:
            check_probability(probability)
        self._positions, self._coupled = positions, coupled
        self.names, self.remarks = names, tuple(remarks)
        self.ess_bulk, self.ess_tail = verdict.ess_bulk.copy(), verdict.ess_tail.copy()
        self.rhat = verdict.rhat.copy()
        rows = [_estimates(marginal, probabilities) for marginal in marginals(positions, coupled)]
        self.mean, self.sd, self.mcse_mean, self.mcse_sd, *values = np.transpose(rows)
        self.quantiles = dict(zip(probabilities, values, strict=True))

    @cached_property
    def mcse_quantiles(self) -> dict[float, np.ndarray]:
        rows = [
            list(map(marginal.mcse_quantile, self.quantiles))
            for marginal in marginals(self._positions, self._coupled)
        ]
        return dict(zip(self.quantiles, np.transpose(rows), strict=True))

    def columns(self) -> dict[str, np.ndarray]:
        """Every number by its heading, as in `pandas.DataFrame(s.columns(), index=s.names)`."""
        return {
            "mean": self.mean,
            "sd": self.sd,
            **{_percent(share): values for share, values in self.quantiles.items()},
            "mcse_mean": self.mcse_mean,
            "mcse_sd": self.mcse_sd,
            **{f"mcse_{_percent(share)}": errors for share, errors in self.mcse_quantiles.items()},
            "ess_bulk": self.ess_bulk,
            "ess_tail": self.ess_tail,
            "rhat": self.rhat,
        }

    def __getitem__(self, name: str) -> dict[str, float]:
        """One parameter's row of `columns`."""
        row = index_of(name, self.names)
        return {heading: float(column[row]) for heading, column in self.columns().items()}

    def __repr__(self) -> str:
        headings = ["", "mean", "sd", *map(_percent, self.quantiles)]
        headings += ["mcse_mean", "mcse_sd", "ess_bulk", "ess_tail", "rhat"]
        table = [headings, *map(self._cells, range(len(self.names)))]
        name_width, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        lines = [
            "  ".join([name.ljust(name_width), *map(str.rjust, cells, widths)])
            for name, *cells in table
        ]
        return "\n".join([*lines, "", wrapped(self.remarks)])

    def _cells(self, row: int) -> list[str]:
        quantiles = [values[row] for values in self.quantiles.values()]
        # Heavy tails inflate the sd, which would then round the quantiles away.
        width = np.ptp(quantiles) if quantiles else 0.0
        spread = min(self.sd[row], width) if width > 0 else self.sd[row]
        return [
            self.names[row],
            *(rounded(column[row], self.sd[row]) for column in (self.mean, self.sd)),
            *(rounded(quantile, spread) for quantile in quantiles),
            *(rounded(errors[row], errors[row], 2) for errors in (self.mcse_mean, self.mcse_sd)),
            *(f"{np.floor(sizes[row]):.0f}" for sizes in (self.ess_bulk, self.ess_tail)),
            f"{self.rhat[row]:.3f}",
        ]


def index_of(name: str, names: Sequence[str]) -> int:
    if name not in names:
        known = listing(map(repr, names), limit=20)
        raise KeyError(f"There is no parameter named {name!r}. The names are {known}.")
    return names.index(name)


def wrapped(remarks: Iterable[str]) -> str:
    return "\n".join(textwrap.fill(line, _TEXT_WIDTH, subsequent_indent="  ") for line in remarks)


def _estimates(marginal: Marginal, probabilities: Sequence[float]) -> list[float]:
    moments = [marginal.mean(), marginal.sd(), marginal.mcse_mean(), marginal.mcse_sd()]
    return [*moments, *map(marginal.quantile, probabilities)]


def _percent(probability: float) -> str:
    return f"{100 * probability:.10g}%"
