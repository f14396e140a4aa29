"""The search alone, on ridges and rings."""

import numpy as np
import pytest

from ensemblemcmc.fitting.search.scouting import Start
from ensemblemcmc.fitting.search.seeding import search
from ensemblemcmc.fitting.search.tasks import perform
from ensemblemcmc.targets.bounds import as_bounds

CENTRES = 6 * np.exp(1j * np.pi * np.arange(6) / 3)


def sine_ridge(x):
    return -(x[:, ::2] ** 2 / 8 + 50 * (x[:, 1::2] - np.sin(2 * x[:, ::2])) ** 2).sum(axis=1)


def rings(x):
    return -50 * ((np.hypot(x[:, ::2], x[:, 1::2]) - 2) ** 2).sum(axis=1)


def rings_and_a_blob(x):
    return np.logaddexp(rings(x), 2 - 2 * ((x - 6) ** 2).sum(axis=1))


def six_in_a_circle(x):
    squares = np.abs(x[:, :1] + 1j * x[:, 1:2] - CENTRES) ** 2
    return np.logaddexp.reduce(-2 * squares, axis=1) - (x[:, 2:] ** 2).sum(axis=1)


def searched(density):
    """The tops, the objections and the number of evaluations."""
    start, sizes = np.ones((1, 4)), []

    def counted(points):
        sizes.append(len(points))
        return density(points)

    task = search(Start(start, density(start)), as_bounds(None, 4), 32, np.random.default_rng(0))
    with np.errstate(all="ignore"):
        peaks, _, objections = perform(task, counted).findings
    return [peak for peak in peaks if peak.is_top], objections, sum(sizes)


@pytest.mark.parametrize(("density", "budget"), [(sine_ridge, 75_000), (rings, 30_000)])
def test_a_ridge_is_one_mode(density, budget):
    tops, objections, evaluations = searched(density)
    assert {top.mode for top in tops} == {0}
    assert not objections
    assert evaluations < budget


def test_a_mode_beside_a_ridge_stays_separate():
    tops = searched(rings_and_a_blob)[0]
    (blob,) = (top for top in tops if np.abs(top.mean - 6).max() < 1)
    assert [top.mode for top in tops].count(blob.mode) == 1


def test_modes_in_a_circle_are_not_a_ring():
    assert sorted(top.mode for top in searched(six_in_a_circle)[0]) == list(range(6))
