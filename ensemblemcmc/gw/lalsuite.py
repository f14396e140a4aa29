"""All that is taken from lalsuite: detector geometry, noise curves and bounds on durations."""

import math
from typing import Any

import numpy as np

from ensemblemcmc.results.extras import import_extra

_CURVE_PREFIX = "SimNoisePSD"
_LARGEST_REMNANT_SPIN = 0.998


def response(
    detector: str, gps_time: float, ra: float, dec: float, psi: float, inclination: float
) -> tuple[complex, float]:
    """The factor from the face-on plus polarisation to strain, and the delay from the geocentre."""
    lal = import_extra("lal", "gw")
    if detector not in (sites := lal.cached_detector_by_prefix):
        raise ValueError(
            f"there is no detector {detector!r}. Choose from {', '.join(sorted(sites))}"
        )
    site, time = sites[detector], lal.LIGOTimeGPS(gps_time)
    sidereal_time = lal.GreenwichMeanSiderealTime(time)
    plus, cross = lal.ComputeDetAMResponse(site.response, ra, dec, psi, sidereal_time)
    cosine = math.cos(inclination)
    delay = lal.TimeDelayFromEarthCenter(site.location, ra, dec, time)
    return complex(plus * (1 + cosine**2) / 2, -cross * cosine), delay


def signal_duration(
    mass1: float, mass2: float, spin1z: float, spin2z: float, f_min: float
) -> float:
    """An upper bound on the seconds from `f_min` to the end of the ringdown."""
    lal, simulation = import_extra("lal", "gw"), import_extra("lalsimulation", "gw")
    masses = mass1 * lal.MSUN_SI, mass2 * lal.MSUN_SI
    spin = min(simulation.SimInspiralFinalBlackHoleSpinBound(spin1z, spin2z), _LARGEST_REMNANT_SPIN)
    return (
        simulation.SimInspiralChirpTimeBound(f_min, *masses, spin1z, spin2z)
        + simulation.SimInspiralMergeTimeBound(*masses)
        + simulation.SimInspiralRingdownTimeBound(sum(masses), spin)
    )


def noise_curves() -> list[str]:
    """The names that `Problem(psd=...)` takes."""
    simulation = import_extra("lalsimulation", "gw")
    names = [name for name in dir(simulation) if name.startswith(_CURVE_PREFIX)]
    return [name.removeprefix(_CURVE_PREFIX) for name in names if _arguments(simulation, name)]


def named_psd(curve: str, band: range, duration: float) -> np.ndarray:
    """At the frequencies `band / duration`."""
    lal, simulation = import_extra("lal", "gw"), import_extra("lalsimulation", "gw")
    name = _CURVE_PREFIX + curve.removeprefix(_CURVE_PREFIX)
    if not (kind := _arguments(simulation, name)):
        raise ValueError(
            f"lalsuite has no noise curve {curve!r}. Give a file as psd_file or asd_file, or "
            f"choose from {', '.join(noise_curves())}"
        )
    # LAL zeroes the last entry, and may round the first frequency up.
    series = lal.CreateREAL8FrequencySeries("", 0, 0, 1 / duration, lal.SecondUnit, band.stop + 1)
    lowest = (band.start - 0.5) / duration
    if kind == "series":
        getattr(simulation, name)(series, lowest)
    else:
        simulation.SimNoisePSD(series, lowest, getattr(simulation, name + "Ptr"))
    return series.data.data[band.start : band.stop]


def _arguments(simulation: Any, name: str) -> str | None:
    """Whether a curve fills a "series" or maps a "frequency". Other functions share the prefix."""
    signature = getattr(getattr(simulation, name, None), "__doc__", None) or ""
    if "(REAL8FrequencySeries psd, double flow)" in signature:
        return "series"
    return "frequency" if hasattr(simulation, name + "Ptr") else None
