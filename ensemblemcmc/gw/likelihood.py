"""The log likelihood as a sum over nodes: every frequency of the band, or a few in each bin.

Whitened, and turned by the injection's phase, the data at a node are `signal + noise`. A template
differs from the signal by e, and adds Re(conj(noise) e) - |e|**2 / 2. So the sum is
-<d - h | d - h> / 2 less its value at the injection, and no large terms cancel in it.
"""

import math
from typing import NamedTuple

import numpy as np

from ensemblemcmc.compiling.jit import jit, jitable, jitable_outlined
from ensemblemcmc.gw.phenomd.binary import Frequency
from ensemblemcmc.gw.phenomd.functions import cos_and_sin
from ensemblemcmc.gw.phenomd.model import (
    Source,
    count_below,
    cutoff,
    early_end,
    evaluate,
    evaluate_early,
    new_model,
    tabulated,
)
from ensemblemcmc.targets.dual import Real, derivative, value, variables


class Nodes(NamedTuple):
    """The arrays are contiguous, by ascending frequency."""

    hertz: Frequency
    gain: np.ndarray  # whitens a template's amplitude
    signal: np.ndarray
    phase: np.ndarray  # the injection's
    noise_real: np.ndarray
    noise_imag: np.ndarray
    f_ref: float


class Expansion(NamedTuple):
    """The log likelihood about each of several sources, by the four fields of `Source`."""

    values: np.ndarray
    gradients: np.ndarray
    fishers: np.ndarray  # Gauss-Newton's estimate of the negative Hessian


@jitable_outlined
def log_likelihood(source: Source, nodes: Nodes) -> tuple[Real, float]:
    """Also the mean turns, weighted by power, by which the template's phase is ahead."""
    model = new_model(source, nodes.f_ref)
    end, total, lead, power = cutoff(model), 0.0, 0.0, 0.0
    for k in range(len(nodes.gain)):
        amplitude, phase = evaluate(model, tabulated(nodes.hertz, k))
        total += _term(nodes, k, amplitude if nodes.hertz.f[k] <= end else 0.0, phase)
        weight = nodes.signal[k] * nodes.signal[k]
        lead += weight * (value(phase) - nodes.phase[k])
        power += weight
    return total, lead / (2 * math.pi * power)


def log_likelihoods(sources: np.ndarray, nodes: Nodes) -> np.ndarray:
    """For rows of sources. The loop over the nodes is vectorised, which repays many nodes."""
    terms, totals = np.empty(len(nodes.gain)), np.empty(len(sources))
    for row, source in enumerate(sources.tolist()):
        _fill_terms(Source(*source), nodes, terms)
        totals[row] = terms.sum()
    return totals


def expand(sources: np.ndarray, nodes: Nodes, turns: int | None = None) -> Expansion:
    """With exact gradients.

    Given `turns`, the phase is not wrapped: a template pays the square of its distance from the
    injection's phase plus that many turns. That has one broad peak, on top of a narrow true one.
    """
    rows = len(sources)
    expansion = Expansion(np.zeros(rows), np.zeros((rows, 4)), np.zeros((rows, 4, 4)))
    _expand(sources, nodes, turns is None, 2 * math.pi * (turns or 0), expansion)
    return expansion


@jitable
def _error(nodes: Nodes, k: int, amplitude: Real, phase: Real) -> tuple[Real, Real]:
    cos, sin = cos_and_sin(nodes.phase[k] - phase)
    size = nodes.gain[k] * amplitude
    return size * cos - nodes.signal[k], size * sin


@jitable
def _score(nodes: Nodes, k: int, real: Real, imag: Real) -> Real:
    return real * (nodes.noise_real[k] - 0.5 * real) + imag * (nodes.noise_imag[k] - 0.5 * imag)


@jitable
def _term(nodes: Nodes, k: int, amplitude: Real, phase: Real) -> Real:
    real, imag = _error(nodes, k, amplitude, phase)
    return _score(nodes, k, real, imag)


@jit
def _fill_terms(source: Source, nodes: Nodes, terms: np.ndarray) -> None:
    model = new_model(source, nodes.f_ref)
    early = count_below(nodes.hertz.f, early_end(model))
    for k in range(early):
        amplitude, phase = evaluate_early(model, tabulated(nodes.hertz, k))
        terms[k] = _term(nodes, k, amplitude, phase)
    for k in range(early, len(terms)):
        amplitude, phase = 0.0, 0.0
        if nodes.hertz.f[k] <= cutoff(model):
            amplitude, phase = evaluate(model, tabulated(nodes.hertz, k))
        terms[k] = _term(nodes, k, amplitude, phase)


@jit
def _expand(sources: np.ndarray, nodes: Nodes, wrap: bool, offset: float, out: Expansion) -> None:
    for row in range(len(sources)):
        point = sources[row, 0], sources[row, 1], sources[row, 2], sources[row, 3]
        model, total = new_model(Source(*variables(point)), nodes.f_ref), 0.0
        for k in range(len(nodes.gain)):
            amplitude, phase = evaluate(model, tabulated(nodes.hertz, k))
            if nodes.hertz.f[k] > cutoff(model):
                amplitude = 0 * amplitude
            if wrap:
                real, imag = _error(nodes, k, amplitude, phase)
            else:
                real = nodes.gain[k] * amplitude - nodes.signal[k]
                imag = nodes.signal[k] * (nodes.phase[k] + offset - phase)
            total += _score(nodes, k, real, imag)
            for i in range(4):
                products = derivative(real, i) * real + derivative(imag, i) * imag
                for j in range(4):
                    out.fishers[row, i, j] += derivative(products, j)
        out.values[row] = value(total)
        for i in range(4):
            out.gradients[row, i] = derivative(total, i)
