"""The density that samplers see: the binned likelihood times the prior, in a chart."""

import math
from typing import NamedTuple

import numpy as np

from ensemblemcmc.compiling.jit import jit, jitable
from ensemblemcmc.executors.base import SerialExecutor
from ensemblemcmc.executors.rows import RowEvaluator
from ensemblemcmc.gw.chart import FRINGE, Chart, fringe_of, owns, place
from ensemblemcmc.gw.likelihood import Nodes, log_likelihood
from ensemblemcmc.gw.parameters import from_sources
from ensemblemcmc.gw.phenomd.model import Source
from ensemblemcmc.targets.compiled import CompiledTarget
from ensemblemcmc.targets.dual import Real, derivative, value, variables


class Posterior(NamedTuple):
    nodes: Nodes
    chart: Chart


@jit
def log_density(latent: np.ndarray, posterior: Posterior) -> float:
    """Its integral is the evidence."""
    point = Source(latent[0], latent[1], latent[2], latent[3])
    return _log_density(point, latent, posterior)


@jit
def log_density_and_gradient(
    gradient: np.ndarray, latent: np.ndarray, posterior: Posterior
) -> float:
    point = Source(*variables((latent[0], latent[1], latent[2], latent[3])))
    total = _log_density(point, latent, posterior)
    for i in range(len(latent)):
        gradient[i] = -latent[i] if i == FRINGE else derivative(total, i)
    return value(total)


def log_densities(latent: np.ndarray, posterior: Posterior) -> np.ndarray:
    """For rows of points."""
    return RowEvaluator(CompiledTarget(log_density, (posterior,)), SerialExecutor(), latent)(latent)


def locate(chart: Chart, latent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For points of shape (..., dim): the parameters, and `log_density` less the log likelihood."""
    rows = np.array(latent, np.float64, order="C").reshape(-1, chart.dim)
    sources, log_priors = np.empty((len(rows), 4)), np.empty(len(rows))
    _locate_rows(chart, rows, sources, log_priors)
    shape = latent.shape[:-1]
    return from_sources(sources).reshape(*shape, 4), log_priors.reshape(shape)


@jitable
def _log_density(point: Source, latent: np.ndarray, posterior: Posterior) -> Real:
    fringe = fringe_of(posterior.chart, latent)
    source, log_prior = _log_prior(posterior.chart, fringe, point, latent)
    if log_prior > -math.inf:
        total, turns = log_likelihood(source, posterior.nodes)
        if owns(posterior.chart, fringe, turns):
            return total + log_prior
    return -math.inf


@jitable
def _log_prior(chart: Chart, fringe: int, point: Source, latent: np.ndarray) -> tuple[Source, Real]:
    """The source, and the prior's density in the chart."""
    source, log_jacobian = place(chart, fringe, point)
    if not source.delta > 0:
        return source, -math.inf
    lower, upper = chart.prior[0], chart.prior[1]
    volume = (upper[0] - lower[0]) * upper[1] ** 2 / 2 * (upper[2] - lower[2]) ** 2
    if len(latent) > FRINGE:
        log_normal = -(latent[FRINGE] ** 2 + math.log(2 * math.pi)) / 2
        log_jacobian += log_normal - chart.log_shares[fringe]
    return source, log_jacobian + math.log(source.delta / volume)


@jit
def _locate_rows(
    chart: Chart, rows: np.ndarray, sources: np.ndarray, log_priors: np.ndarray
) -> None:
    for row in range(len(rows)):
        latent = rows[row]
        point = Source(latent[0], latent[1], latent[2], latent[3])
        source, log_priors[row] = _log_prior(chart, fringe_of(chart, latent), point, latent)
        for i in range(4):
            sources[row, i] = source[i]
