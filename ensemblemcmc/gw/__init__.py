"""Parameter estimation for a compact binary's gravitational waves. It needs the `gw` extra."""

from ensemblemcmc.gw.injection import Injection, waveform
from ensemblemcmc.gw.lalsuite import noise_curves
from ensemblemcmc.gw.problem import Problem
from ensemblemcmc.gw.setup import Binning, Setup, prepare

__all__ = ["Binning", "Injection", "Problem", "Setup", "noise_curves", "prepare", "waveform"]
