"""What a compiled move is written with. See "Writing a move" in the manual."""

from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.ensemble.moves.base import Kernel, KernelMove, Layout
from ensemblemcmc.ensemble.update import DEGENERATE, Complement, Walker, member
from ensemblemcmc.rng.streams import fill_normal, integer, integer_pair, normal, uniform

__all__ = [
    "DEGENERATE",
    "Complement",
    "Kernel",
    "KernelMove",
    "Layout",
    "Walker",
    "fill_normal",
    "integer",
    "integer_pair",
    "jitable",
    "member",
    "normal",
    "uniform",
]
