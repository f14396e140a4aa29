"""Relative binning (Zackay, Dai and Venumadhav 2018), with a cubic in each bin.

Within a bin, a template is the injection times a smooth ratio. Taking that for a cubic in log f
confines templates to four dimensions, and the data are projected onto those. In the basis that
diagonalises log f, each coordinate needs the ratio at only one frequency: a node of the Gauss rule
whose weight is the signal's power. The binned likelihood is therefore again a sum of squares, and
can never exceed what the noise allows.
"""

import math
from itertools import pairwise

import numpy as np

from ensemblemcmc.gw.injection import Injection
from ensemblemcmc.gw.likelihood import Nodes
from ensemblemcmc.gw.phenomd.model import amplitude_and_phase, end_frequency, tabulate

NODES_PER_BIN = 4
_PHASE_POWERS = np.array([-5 / 3, -2 / 3, 1, 5 / 3, 7 / 3])
_EDGE_RESOLUTION = 2**14
_CHUNK = 2**12


def bin_edges(injection: Injection, epsilon: float, chi: float) -> np.ndarray:
    """Indices into the band. They stop where every template of the prior has ended.

    Across a bin, a phase made of post-Newtonian powers of `chi` turns each changes by `epsilon`.
    """
    band, segment, lightest = injection.band, injection.segment, injection.problem.prior[0, 0]
    count = min(len(band), math.floor(end_frequency(lightest, 0.25) * segment) + 1 - band.start)
    places = np.geomspace(band.start, band.start + count, _EDGE_RESOLUTION)
    pivots = np.where(_PHASE_POWERS < 0, places[0], places[-1])
    phase = (np.sign(_PHASE_POWERS) * (places[:, None] / pivots) ** _PHASE_POWERS).sum(axis=1)
    bins = math.ceil(min(2 * math.pi * chi * (phase[-1] - phase[0]) / epsilon, count))
    edges = np.interp(np.linspace(phase[0], phase[-1], bins + 1)[:-1], phase, places) - band.start
    edges = NODES_PER_BIN * np.unique(np.round(edges / NODES_PER_BIN).astype(int))
    return np.append(edges[edges <= count - NODES_PER_BIN], count)


def binned_nodes(injection: Injection, edges: np.ndarray) -> Nodes:
    bins = [_project(injection, start, stop) for start, stop in pairwise(edges)]
    frequencies, signal, noise_real, noise_imag = np.concatenate(bins, axis=1)
    hertz, f_ref = tabulate(frequencies), injection.problem.reference_frequency
    amplitude, phase = amplitude_and_phase(injection.source, f_ref, hertz)
    gain = np.divide(signal, amplitude, out=np.zeros_like(signal), where=amplitude != 0)
    signal = injection.cut(frequencies, signal)
    return Nodes(hertz, gain, signal, phase, noise_real, noise_imag, f_ref)


def _project(injection: Injection, start: int, stop: int) -> np.ndarray:
    """Rows of the bin's node frequencies, and of the signal and the noise's two parts there."""
    rule = np.empty((4, 0))
    for first in range(start, stop, _CHUNK):
        nodes, signal = injection.stretch(first, min(first + _CHUNK, stop))
        points = [np.log(nodes.hertz.f), signal, nodes.noise_real, nodes.noise_imag]
        # A rule stands for its points exactly, so a long bin can be reduced piece by piece.
        rule = _gauss_rule(*np.concatenate([rule, points], axis=1))
    rule[0] = np.exp(rule[0])
    return rule


def _gauss_rule(x: np.ndarray, signal: np.ndarray, *noise: np.ndarray) -> np.ndarray:
    centred, powers = x - x[len(x) // 2], [signal]
    while len(powers) < NODES_PER_BIN:
        powers.append(powers[-1] * centred)
    basis = np.linalg.qr(np.transpose(powers)).Q.T
    nodes, rotation = np.linalg.eigh((basis * centred) @ basis.T)
    projections = rotation.T @ np.transpose([basis @ part for part in (signal, *noise)])
    return np.vstack(
        [nodes + x[len(x) // 2], projections.T * np.where(projections[:, 0] < 0, -1, 1)]
    )
