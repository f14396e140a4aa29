"""Philox4x64-10 and Threefry4x64-20.

Salmon, Moraes, Dror and Shaw (2011), "Parallel random numbers: as easy as 1, 2, 3", give the
rounds and the constants. Counters and keys list their least significant word first.
"""

import numpy as np

from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.rng.words import Block, Word, add, multiply, rotate_left

_MULTIPLIERS = np.uint64(0xD2E7470EE14C6C93), np.uint64(0xCA5A826395121157)
_KEY_INCREMENTS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBB67AE8584CAA73B)
_KEY_PARITY = np.uint64(0x1BD11BDAA9FC1A22)
_EVEN_ROTATIONS = 14, 16, 52, 57, 23, 40, 5, 37
_ODD_ROTATIONS = 25, 33, 46, 12, 58, 22, 32, 32


@jitable
def philox(counter: Block, key: Block) -> Block:
    """Encrypt `counter` with the first two words of `key`."""
    x0, x1, x2, x3 = counter
    k0, k1 = key[0], key[1]
    for _ in range(10):
        high0, low0 = multiply(_MULTIPLIERS[0], x0)
        high2, low2 = multiply(_MULTIPLIERS[1], x2)
        x0, x1, x2, x3 = high2 ^ x1 ^ k0, low2, high0 ^ x3 ^ k1, low0
        k0, k1 = add(k0, _KEY_INCREMENTS[0]), add(k1, _KEY_INCREMENTS[1])
    return x0, x1, x2, x3


@jitable
def threefry(counter: Block, key: Block) -> Block:
    """Encrypt `counter` with `key`."""
    k0, k1, k2, k3 = key
    k4 = _KEY_PARITY ^ k0 ^ k1 ^ k2 ^ k3
    x0, x1, x2, x3 = counter
    for stage in range(6):
        x0, x1, x2, x3 = add(x0, k0), add(x1, k1), add(x2, k2), add(add(x3, k3), np.uint64(stage))
        k0, k1, k2, k3, k4 = k1, k2, k3, k4, k0
        if stage < 5:
            rotations = _ODD_ROTATIONS if stage % 2 else _EVEN_ROTATIONS
            x0, x1, x2, x3 = _four_rounds((x0, x1, x2, x3), rotations)
    return x0, x1, x2, x3


@jitable
def _four_rounds(words: Block, rotations: tuple[int, ...]) -> Block:
    x0, x1, x2, x3 = words
    for round_ in range(4):
        x0, x1 = _mix(x0, x1, rotations[2 * round_])
        x2, x3 = _mix(x2, x3, rotations[2 * round_ + 1])
        x1, x3 = x3, x1
    return x0, x1, x2, x3


@jitable
def _mix(a: Word, b: Word, bits: int) -> tuple[Word, Word]:
    total = add(a, b)
    return total, rotate_left(b, bits) ^ total
