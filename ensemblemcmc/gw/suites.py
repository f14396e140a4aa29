"""Families of injections, from neutron stars to heavy black holes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemblemcmc.checks import finite_number, whole_number
from ensemblemcmc.gw.lalsuite import signal_duration
from ensemblemcmc.gw.options import option, require_positive
from ensemblemcmc.gw.problem import Problem, segment_for

_SIZES = {"spin": 10, "mass": 6}
_MOST_INJECTIONS = 10_000
_SEED = 42
#: The fields of a `Problem` that a suite decides.
OWN_FIELDS = (
    *("mass1", "mass2", "spin1z", "spin2z", "spin_min", "spin_max"),
    *("chirp_mass_min", "chirp_mass_max", "distance", "target_snr", "duration"),
)


@dataclass(frozen=True, kw_only=True)
class Suite:
    """Total masses in a geometric series.

    In the "spin" suite each body draws a spin up to its kind's limit, and the prior is symmetric
    and as wide as the larger limit. The "mass" suite has no spin, and the default prior.
    """

    kind: str = option("spin", "the suite", str, choices=tuple(_SIZES), flag="--suite")
    n_injections: int | None = option(None, "(default: 10 for spin, 6 for mass)", int)
    total_mass_min: float = option(2.8, "solar masses")
    total_mass_max: float = option(80.0, "solar masses")
    mass_ratio: float = option(1.0, "mass2 / mass1")
    target_snr: float = option(20.0, "the mean optimal SNR")
    snr_jitter: float = option(0.15, "its largest relative change")
    ns_max_mass: float = option(3.0, "a lighter body is a neutron star")
    spin_max_ns: float = option(0.05, "a neutron star's largest spin")
    spin_max_bh: float = option(0.9, "a black hole's")
    duration_safety: float = option(1.5, "the segment's least length, in lengths of the signal")
    duration_min: float = option(4.0, "seconds")
    duration_max: float = option(2048.0, "seconds")

    def __post_init__(self) -> None:
        if self.kind not in _SIZES:
            raise ValueError(f'the suite must be "spin" or "mass", not {self.kind!r}')
        count = _SIZES[self.kind] if self.n_injections is None else self.n_injections
        object.__setattr__(self, "n_injections", whole_number("n_injections", count, minimum=1))
        if count > _MOST_INJECTIONS:
            raise ValueError(f"n_injections must be at most {_MOST_INJECTIONS:,}, got {count}")
        require_positive(self, "total_mass_min", "total_mass_max", "mass_ratio", "target_snr")
        require_positive(self, "ns_max_mass", "spin_max_ns", "spin_max_bh")
        require_positive(self, "duration_safety", "duration_min", "duration_max")
        finite_number("snr_jitter", self.snr_jitter, at_least=0, below=1)
        if (spin := max(self.spin_max_ns, self.spin_max_bh)) > 1:
            raise ValueError(f"spin_max_ns and spin_max_bh must be at most 1, got {spin}")

    def problems(self, **fields: Any) -> list[Problem]:
        """`fields` of `Problem` are shared by all, but a `noise_seed` counts up."""
        assert self.n_injections is not None
        if taken := [name for name in fields if name in OWN_FIELDS]:
            raise ValueError(f"a suite chooses {taken[0]} itself")
        totals = np.geomspace(self.total_mass_min, self.total_mass_max, self.n_injections)
        draws = np.random.default_rng(_SEED).uniform(-1, 1, (3, self.n_injections)).T
        problems, seed = [], fields.pop("noise_seed", None)
        for index, (total, (loudness, *spins)) in enumerate(zip(totals, draws, strict=True)):
            masses = np.round(total * np.array([1, self.mass_ratio]) / (1 + self.mass_ratio), 6)
            problems.append(
                Problem(
                    **dict(zip(("mass1", "mass2"), masses.tolist(), strict=True)),
                    **self._spins(masses, np.array(spins)),
                    target_snr=round(self.target_snr * float(1 + self.snr_jitter * loudness), 4),
                    duration=self._duration(masses, fields.get("f_min", Problem.f_min)),
                    noise_seed=None if seed is None else seed + index,
                    **fields,
                )
            )
        return problems

    def _spins(self, masses: np.ndarray, draws: np.ndarray) -> dict[str, Any]:
        if self.kind == "mass":
            return {}
        limits = np.where(masses < self.ns_max_mass, self.spin_max_ns, self.spin_max_bh)
        (spin1z, spin2z), widest = np.round(draws * limits, 6).tolist(), float(limits.max())
        return {"spin1z": spin1z, "spin2z": spin2z, "spin_min": -widest, "spin_max": widest}

    def _duration(self, masses: np.ndarray, f_min: float) -> float:
        finite_number("f_min", f_min, above=0)
        seconds = self.duration_safety * signal_duration(masses[0], masses[1], 0.0, 0.0, f_min)
        return segment_for(min(seconds, self.duration_max), self.duration_min)
