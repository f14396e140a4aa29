"""The two kinds of work that `machine` compiles: vector loops, and tapes of scalar operations.

A recurrence unrolls into more operations than are worth compiling, but it repeats itself. So a tape
is cut into short phrases, each distinct phrase is compiled once, and an interpreter calls them.
"""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

SHORTEST_PHRASE, LONGEST_PHRASE = 16, 48
FEWEST_USES = 4  # of a phrase that is compiled whole
MOST_PHRASED = 4000  # steps, which compile in about half a second


class Access(NamedTuple):
    constant: bool  # in the constants, or else in the scratch
    stride: int | None  # 0 or 1 along a row; None if the tables give every element's address
    start: int  # the address if there is one row and a stride, or else where the tables give them


class Step(NamedTuple):
    op: str  # "load", "store", "accumulate", or an operation of `rules`
    operands: tuple[int, ...]  # earlier steps
    access: Access | None = None


class Loop(NamedTuple):
    rows: int
    length: int
    steps: tuple[Step, ...]


class Tape(NamedTuple):
    """From `start`, the tables hold `length` records: a phrase's number, then its addresses.

    The `start` of an access is the place of its address in the record.
    """

    start: int
    length: int
    phrases: tuple[tuple[Step, ...], ...]


#: An operation, the address of its result, and those of its operands. An address is one in the
#: scratch, or the complement of one in the constants.
Row = tuple[Any, ...]


def record_tape(rows: list[Row]) -> tuple[np.ndarray, int, tuple[tuple[Step, ...], ...]]:
    """The words for the tables, the number of records in them, and the phrases."""
    parts = [rows[start:stop] for start, stop in itertools.pairwise(_cuts(rows))]
    shared = functools.cache(lambda phrase: phrase)  # one copy of each, to save memory
    spelled = [(shared(phrase), addresses) for phrase, addresses in map(_spell, parts)]
    numbers: dict[Any, int] = {}
    room = MOST_PHRASED
    for phrase, uses in Counter(phrase for phrase, _ in spelled).most_common():
        if uses >= FEWEST_USES and (room := room - len(phrase)) >= 0:
            numbers[phrase] = len(numbers)
    words, length = list[int](), 0
    for part, whole in zip(parts, spelled, strict=True):
        for phrase, addresses in [whole] if whole[0] in numbers else (_spell([r]) for r in part):
            words += numbers.setdefault(phrase, len(numbers)), *addresses
            length += 1
    phrases = tuple(tuple(Step(op, x, at and Access(*at)) for op, x, at in p) for p in numbers)
    return np.array(words), length, phrases


def _cuts(rows: list[Row]) -> Iterator[int]:
    """Cut where a hash of the last few operations peaks, which is the same place in every round."""
    codes: dict[str, int] = {}
    ops = [codes.setdefault(row[0], len(codes)) for row in rows]
    hashes, cut = np.convolve(ops, 7 ** np.arange(16)) % 1_000_003, 0
    while cut + LONGEST_PHRASE < len(rows):
        yield cut
        cut += SHORTEST_PHRASE + int(hashes[cut + SHORTEST_PHRASE : cut + LONGEST_PHRASE].argmax())
    yield from (cut, len(rows))


def _spell(rows: Sequence[Row]) -> tuple[tuple[Any, ...], list[int]]:
    """The steps of these rows, as plain tuples, and their addresses. Values stay in registers."""
    steps: list[Any] = []
    addresses: list[int] = []
    held: dict[int, int] = {}  # the step that has the value of an address
    last_writer = {row[1]: i for i, row in enumerate(rows)}
    for i, (op, home, *sources) in enumerate(rows):
        for source in sources:
            if source not in held:
                held[source] = len(steps)
                addresses.append(max(source, ~source))
                steps.append(("load", (), (source < 0, 0, len(addresses))))
        steps.append((op, tuple([held[source] for source in sources]), None))
        held[home] = len(steps) - 1
        if last_writer[home] == i:
            addresses.append(home)
            steps.append(("store", (held[home],), (False, 0, len(addresses))))
    return tuple(steps), addresses
