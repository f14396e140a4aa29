"""Simulated data for a problem, and its likelihood on the dense grid of frequencies."""

import cmath
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.diagnostics.sums import inner, sum_of_squares
from ensemblemcmc.gw import lalsuite
from ensemblemcmc.gw.likelihood import Nodes, expand, log_likelihoods
from ensemblemcmc.gw.noise_file import file_psd
from ensemblemcmc.gw.parameters import to_sources
from ensemblemcmc.gw.phenomd.model import (
    Source,
    amplitude_and_phase,
    end_frequency,
    leading_amplitude,
    tabulate,
)
from ensemblemcmc.gw.problem import Problem
from ensemblemcmc.rng.keys import substream

_CHUNK = 2**13  # frequencies at a time, so that their arrays stay in the processor's cache
_NOISE_STREAM = 0x6E6F697365  # keeps the noise apart from a sampler with the same seed


class Injection:
    """The data of a `Problem`.

    Attributes:
        psd: the one-sided noise spectrum at `frequencies`.
        snr: the optimal signal-to-noise ratio of the network.
        distance: in Mpc.
        null_log_likelihood: that of no signal at all.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.band, self.segment = problem, problem.band, problem.segment
        self.source = Source(*to_sources(problem.truth).tolist())
        self._cutoff = end_frequency(*problem.truth[:2])
        sky = problem.gps_time, problem.ra, problem.dec, problem.psi, problem.inclination
        self._responses = [lalsuite.response(site, *map(float, sky)) for site in problem.sites]
        # With time, phase and sky fixed, a network with one noise curve is one louder detector.
        self._response = math.hypot(*(abs(factor) for factor, _ in self._responses))
        self.psd = self._read_psd()
        self._noise = None if problem.noise_seed is None else self._network_noise()
        self.distance = problem.nominal_distance
        power = overlap = 0.0
        for nodes in self._chunks():
            power += sum_of_squares(nodes.signal)
            overlap += inner(nodes.signal, nodes.noise_real)
        if not 0 < power < math.inf:
            raise ValueError(f"the signal has an SNR of {power**0.5}. Check the noise curve")
        self.snr = problem.target_snr or math.sqrt(power)
        louder = self.snr / math.sqrt(power)
        self.distance /= louder
        self.null_log_likelihood = -louder * overlap - self.snr**2 / 2

    @property
    def frequencies(self) -> np.ndarray:
        return self._frequencies(0, len(self.band))

    def strain(self) -> np.ndarray:
        """The data at `frequencies`, a row for each detector, with time counted from `gps_time`."""
        nodes, rows = self.nodes(0, len(self.band)), []
        colour = np.sqrt(self.psd * self.segment / 4)
        signal = waveform(nodes.hertz.f, self.problem.truth, self.distance, f_ref=nodes.f_ref)
        for detector, (factor, delay) in enumerate(self._responses):
            data = factor * signal
            if self._noise is not None:
                real, imag = self._white_noise(detector)
                data += (
                    colour * (real + 1j * imag) * np.exp(1j * (cmath.phase(factor) - nodes.phase))
                )
            rows.append(data * np.exp(2j * (self.problem.phase - math.pi * nodes.hertz.f * delay)))
        return np.array(rows)

    def log_likelihood(self, parameters: ArrayLike) -> np.ndarray:
        """-<d - h | d - h> / 2 over the whole band, less its value at the injection.

        The last axis of `parameters` holds chirp_mass, eta, spin1z and spin2z.
        """
        sources = to_sources(parameters)
        totals = [log_likelihoods(sources.reshape(-1, 4), nodes) for nodes in self._chunks()]
        return np.sum(totals, axis=0).reshape(sources.shape[:-1])[()]

    def gradient(self, parameters: ArrayLike) -> np.ndarray:
        """The exact gradient of `log_likelihood`. That by eta is not finite at eta = 1/4."""
        sources = to_sources(parameters)
        parts = [expand(sources.reshape(-1, 4), nodes).gradients for nodes in self._chunks()]
        gradients = np.sum(parts, axis=0).reshape(sources.shape)
        with np.errstate(divide="ignore", invalid="ignore"):
            gradients[..., 1] *= -2 / sources[..., 1]
        return gradients

    def nodes(self, start: int, stop: int) -> Nodes:
        """Entries `start` to `stop` of the band."""
        return self.stretch(start, stop)[0]

    def stretch(self, start: int, stop: int) -> tuple[Nodes, np.ndarray]:
        """`nodes`, and the whitened signal as it would be without its cutoff."""
        hertz, f_ref = tabulate(self._frequencies(start, stop)), self.problem.reference_frequency
        amplitude, phase = amplitude_and_phase(self.source, f_ref, hertz)
        gain = leading_amplitude(hertz, self.distance / self._response)
        gain *= np.sqrt(4 / self.segment / self.psd[start:stop])
        uncut = gain * amplitude
        signal = uncut if hertz.f[-1] <= self._cutoff else self.cut(hertz.f, uncut)
        real, imag = np.zeros((2, len(gain))) if self._noise is None else self._noise[:, start:stop]
        return Nodes(hertz, gain, signal, phase, real, imag, f_ref), uncut

    def cut(self, frequencies: np.ndarray, signal: np.ndarray) -> np.ndarray:
        return np.where(frequencies <= self._cutoff, signal, 0.0)

    def _chunks(self) -> Iterator[Nodes]:
        for start in range(0, len(self.band), _CHUNK):
            yield self.nodes(start, min(start + _CHUNK, len(self.band)))

    def _frequencies(self, start: int, stop: int) -> np.ndarray:
        return (
            np.arange(self.band.start + start, self.band.start + stop, dtype=float) / self.segment
        )

    def _read_psd(self) -> np.ndarray:
        problem = self.problem
        if problem.psd_file is not None:
            return file_psd(problem.psd_file, "PSD", self.frequencies)
        if problem.asd_file is not None:
            return file_psd(problem.asd_file, "ASD", self.frequencies)
        psd = lalsuite.named_psd(problem.curve, self.band, self.segment)
        if not psd.min() > 0:
            raise ValueError(
                f"the noise curve {problem.curve} is not defined at "
                f"{self.frequencies[~(psd > 0)][0]:g} Hz. Narrow the band with f_min and f_max"
            )
        return psd

    def _white_noise(self, detector: int) -> np.ndarray:
        """Real and imaginary parts, in the frame that turns with the signal."""
        generator = substream(self.problem.noise_seed, _NOISE_STREAM, detector)
        return generator.standard_normal((2, len(self.band)))

    def _network_noise(self) -> np.ndarray:
        total = np.zeros((2, len(self.band)))
        for detector, (factor, _) in enumerate(self._responses):
            total += self._white_noise(detector) * (abs(factor) / self._response)
        return total


def waveform(
    frequencies: ArrayLike, parameters: ArrayLike, distance: float, *, f_ref: float
) -> np.ndarray:
    """IMRPhenomD's plus polarisation, face on, with zero phase at `f_ref`.

    `parameters` are chirp_mass, eta, spin1z and spin2z. Frequencies are in Hz and must ascend, and
    the distance is in Mpc.
    """
    f = np.asarray(frequencies, float)
    if f.ndim != 1 or not (np.diff(f) >= 0).all() or not ((f > 0) & np.isfinite(f)).all():
        raise ValueError("frequencies must be a 1-D array of positive numbers in ascending order")
    if not (distance > 0 and f_ref > 0):
        raise ValueError(f"distance and f_ref must be positive, got {distance} and {f_ref}")
    source, hertz = Source(*to_sources(parameters).tolist()), tabulate(f)
    amplitude, phase = amplitude_and_phase(source, f_ref, hertz)
    amplitude[f > end_frequency(source.chirp_mass, (1 - source.delta**2) / 4)] = 0
    return leading_amplitude(hertz, distance) * amplitude * np.exp(-1j * phase)
