"""What a sampler's statistics say about its draws, beyond what the draws themselves show."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ensemblemcmc.diagnostics.mixing import halves
from ensemblemcmc.diagnostics.wording import counted, name_members

_TOLERATED_DIVERGENCES = 1e-3  # as a share of the draws
_LOWEST_ENERGY_FRACTION = 0.3
_FEWEST_DRAWS = 100
_AMPLE_SAMPLES, _SUSPECT_SCATTER = 2000, 0.01  # the gate fails at about twice that scatter


class Findings(NamedTuple):
    objections: list[str]
    notes: list[str]


def examine(statistics: Mapping[str, np.ndarray], max_depth: int | None = None) -> Findings:
    findings = Findings([], [])
    diverging = statistics["diverging"]
    if count := int(diverging.sum()):
        many = count > _TOLERATED_DIVERGENCES * diverging.size
        (findings.objections if many else findings.notes).append(
            f"{count:,} of {counted(diverging.size, 'transition')} diverged, so the chains may "
            "miss part of the posterior. Give `bounds` if the log density is -inf or NaN outside "
            "a range. Otherwise raise the kernel's target_acceptance, or use coordinates without "
            "a funnel."
        )
    if "energy" in statistics and len(diverging) >= _FEWEST_DRAWS:
        fractions = energy_fraction(statistics["energy"])
        if (slow := np.flatnonzero(fractions < _LOWEST_ENERGY_FRACTION)).size:
            findings.objections.append(
                f"{name_members(slow.tolist(), 'chain')} moved too slowly between energy levels "
                f"(E-BFMI {fractions[slow].min():.2f}, below {_LOWEST_ENERGY_FRACTION}), as in a "
                "funnel or a heavy tail. Use other coordinates, such as a non-centred form."
            )
    if max_depth and (count := int(np.sum(statistics["tree_depth"] >= max_depth))):
        findings.notes.append(
            f"{counted(count, 'transition')} reached max_depth={max_depth}, which costs time but "
            "causes no bias."
        )
    return findings


@np.errstate(all="ignore")
def looks_mixed(positions: np.ndarray) -> bool:
    """Whether the means of half chains agree. The gate can cost more than the sampling did."""
    draws, chains, dim = positions.shape
    if draws < _FEWEST_DRAWS or draws * chains < _AMPLE_SAMPLES:
        return False
    means = np.concatenate([half.mean(axis=0) for half in halves(positions)])
    variances = positions[:: draws // _FEWEST_DRAWS].reshape(-1, dim).var(axis=0)
    return bool((means.var(axis=0, ddof=1) < _SUSPECT_SCATTER * variances).all())


def energy_fraction(energies: np.ndarray) -> np.ndarray:
    """Each chain's E-BFMI: the mean squared change of its energy, over the energy's variance."""
    with np.errstate(all="ignore"):
        return np.mean(np.diff(energies, axis=0) ** 2, axis=0) / energies.var(axis=0)
