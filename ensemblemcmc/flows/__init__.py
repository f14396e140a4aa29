"""Normalizing flows, and the samplers that use them. Start from `sample_neutra` or `sample_imh`."""

from ensemblemcmc.flows.adam import Adam
from ensemblemcmc.flows.chains import FlowChains
from ensemblemcmc.flows.flow import Fit, Flow, realnvp, spline_flow
from ensemblemcmc.flows.imh import sample_imh
from ensemblemcmc.flows.likelihood import fit_draws
from ensemblemcmc.flows.move import FlowMove
from ensemblemcmc.flows.neutra import sample_neutra
from ensemblemcmc.flows.proposal import FlowProposal
from ensemblemcmc.flows.training import Trainer
from ensemblemcmc.flows.transformation import NeuTra
from ensemblemcmc.flows.variational import fit_variational

__all__ = [
    "Adam",
    "Fit",
    "Flow",
    "FlowChains",
    "FlowMove",
    "FlowProposal",
    "NeuTra",
    "Trainer",
    "fit_draws",
    "fit_variational",
    "realnvp",
    "sample_imh",
    "sample_neutra",
    "spline_flow",
]
