"""A chain's random numbers, addressed by (key, chain, step, purpose, block)."""

import numpy as np

from ensemblemcmc.compiling.jit import jit, jitable
from ensemblemcmc.gradient.workspace import NORMALS
from ensemblemcmc.rng.keys import Key
from ensemblemcmc.rng.streams import Stream, block
from ensemblemcmc.rng.variates import to_normal, to_uniform

CHAIN, STEP = range(2)
_WORDS = 4


@jitable
def fill(stream: Stream, number: int, out: np.ndarray) -> None:
    """Fill `out` with the stream's vector of this number: normals or uniforms, by its purpose."""
    blocks = (len(out) + _WORDS - 1) // _WORDS
    for index in range(blocks):
        words = block(stream, number * blocks + index)
        for i in range(_WORDS * index, min(_WORDS * (index + 1), len(out))):
            word = words[i % _WORDS]
            out[i] = to_normal(word) if stream.purpose == NORMALS else to_uniform(word)


@jitable
def draw(
    purpose: int,
    number: int,
    key: Key,
    address: np.ndarray,
    noise: np.ndarray,
    uniforms: np.ndarray,
) -> int:
    """The `random` callback of one chain."""
    stream = Stream(key, address[CHAIN], address[STEP], purpose)
    fill(stream, number, noise if purpose == NORMALS else uniforms)
    return 0


@jit
def fill_chains(key: Key, step: int, purpose: int, number: int, out: np.ndarray) -> None:
    """What `draw` gives each chain, as the rows of `out`."""
    for chain in range(len(out)):
        fill(Stream(key, chain, step, purpose), number, out[chain])
