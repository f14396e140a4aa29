"""emcee's moves. The built-in ones are settings for the engine's kernels."""

from ensemblemcmc.emcee.moves.de import DEMove
from ensemblemcmc.emcee.moves.de_snooker import DESnookerMove
from ensemblemcmc.emcee.moves.gaussian import GaussianMove
from ensemblemcmc.emcee.moves.kde import KDEMove
from ensemblemcmc.emcee.moves.mh import MHMove
from ensemblemcmc.emcee.moves.move import Move
from ensemblemcmc.emcee.moves.red_blue import RedBlueMove
from ensemblemcmc.emcee.moves.stretch import StretchMove
from ensemblemcmc.emcee.moves.walk import WalkMove

__all__ = [
    "DEMove",
    "DESnookerMove",
    "GaussianMove",
    "KDEMove",
    "MHMove",
    "Move",
    "RedBlueMove",
    "StretchMove",
    "WalkMove",
]
