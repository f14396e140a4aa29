"""Addressed streams of random words, and the numbered draws that a move takes from one."""

from typing import NamedTuple

import numpy as np

from ensemblemcmc.compiling.jit import jitable, jitable_outlined
from ensemblemcmc.rng.ciphers import philox, threefry
from ensemblemcmc.rng.keys import PHILOX, Key
from ensemblemcmc.rng.variates import to_integer, to_normal, to_uniform
from ensemblemcmc.rng.words import Block, Word


class Stream(NamedTuple):
    """The blocks whose counters are (0, 1, 2..., owner, step, purpose) under one key."""

    key: Key
    owner: int
    step: int
    purpose: int


class Random(NamedTuple):
    """Draws 0, 1, 2... of a stream. Each number gives one independent word, as often as asked.

    Draws 0 and 1 are the upper half of block 0, computed ahead; its lower half is left for the
    sampler. Later draws fill blocks 1, 2...
    """

    stream: Stream
    ready: tuple[Word, Word]


@jitable
def block(stream: Stream, index: int) -> Block:
    """Four words of the stream."""
    owner, step = np.uint64(stream.owner), np.uint64(stream.step)
    counter = np.uint64(index), owner, step, np.uint64(stream.purpose)
    if stream.key.family == PHILOX:
        return philox(counter, stream.key.words)
    return threefry(counter, stream.key.words)


@jitable_outlined
def _later_block(stream: Stream, index: int) -> Block:
    return block(stream, index)


@jitable
def word(random: Random, draw: int) -> Word:
    if draw < 2:
        return random.ready[draw]
    return _later_block(random.stream, (draw + 2) // 4)[(draw + 2) % 4]


@jitable
def uniform(random: Random, draw: int) -> float:
    """Draw number `draw`, as a uniform on [0, 1)."""
    return to_uniform(word(random, draw))


@jitable
def normal(random: Random, draw: int) -> float:
    """Draw number `draw`, as a standard normal."""
    return to_normal(word(random, draw))


@jitable
def integer(random: Random, draw: int, count: int) -> int:
    """Draw number `draw`, as a uniform on range(count)."""
    return to_integer(word(random, draw), count)[0]


@jitable
def integer_pair(random: Random, draw: int, first_count: int, second_count: int) -> tuple[int, int]:
    """Draw number `draw`, as independent uniforms on two ranges."""
    first, rest = to_integer(word(random, draw), first_count)
    return first, to_integer(rest, second_count)[0]


@jitable
def fill_normal(random: Random, first_draw: int, out: np.ndarray) -> None:
    """Set `out[i]` to `normal(random, first_draw + i)`, computing each block once."""
    words = random.ready + random.ready
    for i in range(len(out)):
        index, place = divmod(first_draw + i + 2, 4)
        if index > 0 and (place == 0 or i == 0):
            words = _later_block(random.stream, index)
        out[i] = to_normal(words[place])
