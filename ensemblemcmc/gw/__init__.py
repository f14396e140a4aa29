"""Parameter estimation for a compact binary's gravitational waves. It needs the `gw` extra."""

from ensemblemcmc.gw.comparison import Comparison, compare
from ensemblemcmc.gw.injection import Injection, waveform
from ensemblemcmc.gw.lalsuite import noise_curves
from ensemblemcmc.gw.outputs import Run
from ensemblemcmc.gw.pipeline import run
from ensemblemcmc.gw.problem import Problem
from ensemblemcmc.gw.sampling.settings import Settings
from ensemblemcmc.gw.setup import Binning, Setup, prepare
from ensemblemcmc.gw.suites import Suite
from ensemblemcmc.gw.sweeping import sweep

__all__ = [
    "Binning",
    "Comparison",
    "Injection",
    "Problem",
    "Run",
    "Settings",
    "Setup",
    "Suite",
    "compare",
    "noise_curves",
    "prepare",
    "run",
    "sweep",
    "waveform",
]
