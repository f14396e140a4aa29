"""Samplers that follow the gradient of the log density. Start from `sample`."""

from ensemblemcmc.gradient.adaptation.base import Adaptation, StepSizeOnly
from ensemblemcmc.gradient.adaptation.fisher import FisherDiagonal, FisherLowRank
from ensemblemcmc.gradient.adaptation.stan import StanWindows
from ensemblemcmc.gradient.approximation import Laplace, LaplaceError, laplace
from ensemblemcmc.gradient.batched import BatchedValueAndGradient
from ensemblemcmc.gradient.chains import Chains
from ensemblemcmc.gradient.draws import Draws
from ensemblemcmc.gradient.kernels.base import Kernel
from ensemblemcmc.gradient.kernels.hmc import HMC
from ensemblemcmc.gradient.kernels.langevin import UnderdampedLangevin
from ensemblemcmc.gradient.kernels.mala import MALA
from ensemblemcmc.gradient.kernels.mmala import MMALA
from ensemblemcmc.gradient.kernels.nuts import NUTS
from ensemblemcmc.gradient.kernels.random_walk import RandomWalk
from ensemblemcmc.gradient.run import to_result
from ensemblemcmc.gradient.sampling import sample
from ensemblemcmc.gradient.transformations.base import Transformation
from ensemblemcmc.gradient.transformations.linear import Dense, Diagonal, LowRank
from ensemblemcmc.gradient.warmup import warm_up
from ensemblemcmc.targets.gradients.given import ValueAndGradient

__all__ = [
    "HMC",
    "MALA",
    "MMALA",
    "NUTS",
    "Adaptation",
    "BatchedValueAndGradient",
    "Chains",
    "Dense",
    "Diagonal",
    "Draws",
    "FisherDiagonal",
    "FisherLowRank",
    "Kernel",
    "Laplace",
    "LaplaceError",
    "LowRank",
    "RandomWalk",
    "StanWindows",
    "StepSizeOnly",
    "Transformation",
    "UnderdampedLangevin",
    "ValueAndGradient",
    "laplace",
    "sample",
    "to_result",
    "warm_up",
]
