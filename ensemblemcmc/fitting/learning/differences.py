"""Moves along differences of walkers, which need no fit and so cannot be misled by one."""

import math
from collections.abc import Iterator

from ensemblemcmc.ensemble.moves.de import DEMove
from ensemblemcmc.ensemble.moves.slice import SliceMove
from ensemblemcmc.fitting.learning.training import Offer, Training
from ensemblemcmc.targets.bounds import limits


def differential_evolution(training: Training) -> Offer:
    usual = 2.38 / math.sqrt(2 * len(training.bounds.lower))
    return Offer("DE", lambda step: DEMove(usual * step, sigma=0.25), True, least_share=0.05)


def learn_differences(training: Training) -> Iterator[Offer]:
    yield differential_evolution(training)
    # It finds its own step, so it follows a target into a neck and frees walkers held there.
    yield Offer("slice", lambda _: SliceMove(bounds=limits(training.bounds)), least_share=0.15)
