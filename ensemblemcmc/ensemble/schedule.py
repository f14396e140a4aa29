"""What a sweep decides before it looks at any position: its move and its groups.

All of a sweep's randomness is addressed by (key, step, purpose, walker id). Block 0 of a walker's
stream serves a whole Stretch or DE update; `WalkerWords` says how.
"""

from typing import NamedTuple

import numpy as np

from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.rng.keys import Key
from ensemblemcmc.rng.streams import Stream, block
from ensemblemcmc.rng.variates import to_integer, to_uniform
from ensemblemcmc.rng.words import Word

# Purposes. A Python move's generator may use any number of blocks, so it has its own.
WHOLE_SWEEP, WALKER, PYTHON_MOVE = range(3)


class Address(NamedTuple):
    """Names the random numbers of one sweep."""

    key: Key
    step: int


class WalkerWords(NamedTuple):
    shuffle: Word
    accept: Word
    move: tuple[Word, Word]


class Schedule(NamedTuple):
    """Cumulative weights of the moves: whole numbers for a cycle, else shares of 2**53."""

    totals: np.ndarray
    is_cycle: bool


@jitable
def walker_stream(address: Address, walker_id: int) -> Stream:
    return Stream(address.key, walker_id, address.step, WALKER)


@jitable
def name_words(words: np.ndarray) -> WalkerWords:
    """Block 0 of a walker's stream, by use."""
    return WalkerWords(words[0], words[1], (words[2], words[3]))


@jitable
def sweep_words(address: Address) -> tuple[Word, Word]:
    """The words for `choose_move` and for `cut_groups`."""
    words = block(Stream(address.key, 0, address.step, WHOLE_SWEEP), 0)
    return words[0], words[1]


@jitable
def choose_move(schedule: Schedule, sweep_count: int, word: Word) -> int:
    total = schedule.totals[-1]
    place = sweep_count % total if schedule.is_cycle else to_integer(word, total)[0]
    move = 0
    while schedule.totals[move] <= place:
        move += 1
    return move


@jitable
def cut_groups(edges: np.ndarray, groups: int, walkers: int, word: Word) -> None:
    """Fill `edges[: groups + 1]`, giving the spare walkers to a uniform choice of the groups."""
    size, spare = divmod(walkers, groups)
    edges[0] = 0
    for group in range(groups):
        lot, word = to_integer(word, groups - group)
        is_larger = lot < spare
        spare -= is_larger
        edges[group + 1] = edges[group] + size + is_larger


@jitable
def shuffle_partner(words: WalkerWords, rank: int) -> int:
    """The slot that the walker with the `rank`-th smallest id takes in a Fisher-Yates shuffle."""
    return to_integer(words.shuffle, rank + 1)[0]


@jitable
def acceptance_uniform(words: WalkerWords) -> float:
    return to_uniform(words.accept)
