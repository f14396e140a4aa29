"""What is to be inferred: the source, the instrument, the data and the prior."""

import math
import os
from dataclasses import dataclass

import numpy as np

from ensemblemcmc.checks import finite_number, whole_number
from ensemblemcmc.gw import lalsuite
from ensemblemcmc.gw.options import option, require_positive
from ensemblemcmc.gw.parameters import NAMES, from_components
from ensemblemcmc.gw.phenomd.model import end_frequency

MOST_FREQUENCIES = 2**26
_FEWEST_FREQUENCIES = 16
_DEFAULT_DISTANCE = 200.0
_DEFAULT_CURVE = "CosmicExplorerP1600143"
_USABLE_SHARE = 0.45  # of the sampling rate
_LAST_GPS_TIME = 2**31 - 1


@dataclass(frozen=True, kw_only=True)
class Problem:
    """The defaults are a neutron-star binary at 200 Mpc in Cosmic Explorer, with no noise.

    The priors are uniform in the chirp mass, eta and both spins. All else is fixed at its true
    value. Masses are in the detector's frame.
    """

    mass1: float = option(1.4, "solar masses")
    mass2: float = option(1.4, "solar masses; the heavier body is reported as body 1")
    spin1z: float = option(0.0, "aligned spin of mass1")
    spin2z: float = option(0.0, "aligned spin of mass2")
    distance: float | None = option(None, "luminosity distance in Mpc (default: 200)")
    target_snr: float | None = option(None, "choose the distance that gives this optimal SNR")
    noise_seed: int | None = option(None, "add Gaussian noise with this seed (default: none)", int)

    spin_min: float = option(0.0, "lower end of both spins' prior")
    spin_max: float = option(0.05, "upper end of both spins' prior")
    eta_min: float = option(0.2, "lower end of the symmetric mass ratio's prior")
    chirp_mass_min: float | None = option(None, "of the prior (default: 0.9 times the truth)")
    chirp_mass_max: float | None = option(None, "of the prior (default: 1.1 times the truth)")

    duration: float | None = option(None, "seconds (default: a power of two that holds the signal)")
    sampling_rate: float = option(4096.0, "Hz")
    f_min: float = option(10.0, "lower end of the band in Hz")
    f_max: float | None = option(None, "upper end (default: 0.45 times the sampling rate)")
    f_ref: float | None = option(None, "frequency at which the phase is fixed (default: f_min)")

    detectors: str = option("H1", "lalsuite's prefixes, such as H1,L1; one noise curve serves", str)
    psd: str | None = option(None, f"a noise curve of lalsuite (default: {_DEFAULT_CURVE})", str)
    psd_file: str | None = option(None, "text file of frequencies and PSD values", str)
    asd_file: str | None = option(None, "text file of frequencies and ASD values", str)

    gps_time: float = option(1187008882.43, "of the merger at the geocentre")
    phase: float = option(1.3, "orbital phase at f_ref, in radians")
    inclination: float = option(0.4, "radians")
    ra: float = option(3.446, "right ascension in radians")
    dec: float = option(-0.408, "declination in radians")
    psi: float = option(0.8, "polarisation angle in radians")

    def __post_init__(self) -> None:
        require_positive(self, "mass1", "mass2", "distance", "target_snr", "eta_min", "duration")
        require_positive(self, "chirp_mass_min", "chirp_mass_max", "sampling_rate", "gps_time")
        require_positive(self, "f_min", "f_max", "f_ref")
        for name in "phase", "inclination", "ra", "dec", "psi":
            finite_number(name, getattr(self, name))
        if abs(self.dec) > math.pi / 2:
            raise ValueError(f"dec must be in radians, within pi/2 of zero, got {self.dec}")
        if self.gps_time > _LAST_GPS_TIME:
            raise ValueError(f"gps_time must be in seconds, below 2**31, got {self.gps_time}")
        if self.noise_seed is not None:
            object.__setattr__(self, "noise_seed", whole_number("noise_seed", self.noise_seed))
        if not isinstance(self.detectors, str):
            object.__setattr__(self, "detectors", ",".join(self.detectors))
        if len(set(self.sites)) < len(self.sites):
            raise ValueError(f"detectors must name each site once, got {self.detectors}")
        for name in "psd_file", "asd_file":
            if (path := getattr(self, name)) is not None:
                object.__setattr__(self, name, os.fspath(path))
        for names in ("distance", "target_snr"), ("psd", "psd_file", "asd_file"):
            if len(given := [name for name in names if getattr(self, name) is not None]) > 1:
                raise ValueError(f"give only one of {' and '.join(given)}")
        self._check_prior()
        self._check_band()

    @property
    def truth(self) -> np.ndarray:
        """chirp_mass, eta, spin1z and spin2z."""
        return from_components(self.mass1, self.mass2, self.spin1z, self.spin2z)

    @property
    def prior(self) -> np.ndarray:
        """The lower and the upper bounds, with shape (2, 4)."""
        chirp_mass = self.truth[0]
        lower = self.chirp_mass_min or 0.9 * chirp_mass, self.eta_min, self.spin_min, self.spin_min
        upper = self.chirp_mass_max or 1.1 * chirp_mass, 0.25, self.spin_max, self.spin_max
        return np.array([lower, upper], float)

    @property
    def segment(self) -> float:
        """The seconds of data."""
        return self.duration or segment_for(1.5 * self._signal_duration())

    @property
    def band(self) -> range:
        """The analysed frequencies, in units of 1 / `segment`. Both ends are included."""
        segment = self.segment
        return range(math.ceil(self.f_min * segment), math.floor(self._top * segment) + 1)

    @property
    def reference_frequency(self) -> float:
        return float(self.f_ref or self.f_min)

    @property
    def nominal_distance(self) -> float:
        """In Mpc, before any scaling to `target_snr`."""
        return self.distance or _DEFAULT_DISTANCE

    @property
    def sites(self) -> list[str]:
        """The prefixes in `detectors`."""
        return [name.strip() for name in self.detectors.split(",")]

    @property
    def curve(self) -> str:
        """The name of lalsuite's noise curve, which serves if no file is given."""
        return self.psd or _DEFAULT_CURVE

    @property
    def _top(self) -> float:
        return self.f_max or _USABLE_SHARE * self.sampling_rate

    def _signal_duration(self) -> float:
        bodies = self.mass1, self.mass2, self.spin1z, self.spin2z
        return lalsuite.signal_duration(*map(float, (*bodies, self.f_min)))

    def _check_prior(self) -> None:
        for name in "spin1z", "spin2z", "spin_min", "spin_max":
            finite_number(name, spin := getattr(self, name))
            if abs(spin) > 1:
                raise ValueError(f"{name} must be between -1 and 1, the Kerr limit, got {spin}")
        mends = "chirp_mass_min and chirp_mass_max", "eta_min", *["spin_min and spin_max"] * 2
        for name, true, lower, upper, mend in zip(
            NAMES, self.truth, *self.prior, mends, strict=True
        ):
            prior = f"the prior of {name}, [{lower:g}, {upper:g}]"
            if not lower < upper:
                raise ValueError(f"{prior}, is empty. Change {mend}")
            if not lower - 1e-12 <= true <= upper + 1e-12:
                raise ValueError(
                    f"{prior}, leaves out the true value {true:g}. Widen it with {mend}"
                )

    def _check_band(self) -> None:
        if self._top > self.sampling_rate / 2:
            raise ValueError(
                f"f_max is {self._top:g} Hz, above half the sampling_rate. Lower it or raise that"
            )
        end = end_frequency(*self.truth[:2])
        if (top := min(self._top, end)) <= self.f_min:
            what = "signal" if end < self._top else "band"
            raise ValueError(f"the {what} ends at {top:.4g} Hz, so f_min must be lower than that")
        if (length := self._signal_duration()) > self.segment:
            raise ValueError(
                f"the signal lasts up to {length:.4g} s from {self.f_min:g} Hz, longer than the "
                f"duration of {self.segment:g} s. Raise duration or f_min, or leave duration out"
            )
        if (count := (self._top - self.f_min) * self.segment) > MOST_FREQUENCIES:
            raise ValueError(
                f"the band holds {count:.3g} frequencies, and the limit is {MOST_FREQUENCIES:,}. "
                "Raise f_min, or lower f_max or duration"
            )
        if (top - self.f_min) * self.segment < _FEWEST_FREQUENCIES:
            raise ValueError(
                f"the signal covers fewer than {_FEWEST_FREQUENCIES} frequencies of the band. "
                "Widen that, or raise duration"
            )


def segment_for(seconds: float, shortest: float = 4.0) -> float:
    """The first power of two that is as long as both."""
    return 2.0 ** math.ceil(math.log2(max(seconds, shortest)))
