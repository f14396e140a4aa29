"""From whatever a user calls a random generator to a key."""

import hashlib
import operator
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ensemblemcmc.rng.words import Block

Seed: TypeAlias = Any  # an integer, None, or a NumPy or randomgen generator or bit generator

PHILOX, THREEFRY = 0, 1
FAMILY_NAMES = "Philox", "Threefry"


class Key(NamedTuple):
    """A cipher and its key. Philox uses the first two words."""

    family: int
    words: Block

    def to_record(self) -> tuple[int, np.ndarray]:
        return self.family, np.array(self.words, np.uint64)

    @classmethod
    def from_record(cls, family: int, words: np.ndarray) -> "Key":
        return cls(int(family), tuple(words))


def derive_key(rng: Seed, *indices: int) -> Key:
    """Hash the whole state of `rng`, and `indices`, into a key. `rng` is left as it is."""
    state = _state_of(rng)
    is_threefry = (
        isinstance(state, dict)
        and str(state.get("bit_generator")).endswith("ThreeFry")
        and (state["number"], state["width"]) == (4, 64)
    )
    text = " ".join(_tokens([state, [operator.index(index) for index in indices]]))
    words = struct.unpack("<4Q", hashlib.sha256(text.encode()).digest())
    return Key(THREEFRY if is_threefry else PHILOX, tuple(map(np.uint64, words)))  # type: ignore[arg-type]


def substream(rng: Seed, *indices: int) -> np.random.Generator:
    """An independent generator for each tuple of `indices`. `rng` is left as it is.

    The result has the family of `rng` (Threefry, or else Philox). Draw from it, pass it to
    `initialize` or to `step(rng=...)`, or divide it further.
    """
    return np.random.Generator(bit_generator(derive_key(rng, *indices)))


def bit_generator(key: Key) -> np.random.BitGenerator:
    """The NumPy or randomgen bit generator with this key, at counter zero."""
    words = np.array(key.words, np.uint64)
    if key.family == PHILOX:
        return np.random.Philox(key=words[:2])
    from randomgen import ThreeFry

    return ThreeFry(key=words, counter=0)


def _state_of(rng: Seed) -> Any:
    if rng is None:
        return np.random.SeedSequence().entropy
    if isinstance(rng, int | np.integer) and not isinstance(rng, bool):
        if rng < 0:
            raise ValueError(f"a seed must not be negative, got {rng}")
        return int(rng)
    if isinstance(rng, np.random.SeedSequence):
        return rng.generate_state(4, np.uint64)
    if isinstance(rng, np.random.RandomState):
        return rng.get_state(legacy=False)
    generator = getattr(rng, "bit_generator", rng)
    if isinstance(generator, np.random.BitGenerator):
        return generator.state
    raise TypeError(
        "rng must be an integer, None, or a NumPy or randomgen generator or bit generator, "
        f"not {type(rng).__name__}"
    )


def _tokens(state: Any) -> Iterator[str]:
    """Spell out a generator's state in a way that no platform or library version changes."""
    if isinstance(state, np.ndarray | np.generic):
        state = state.tolist()
    if isinstance(state, dict):
        # randomgen names a generator by its module path, which is free to move.
        name = str(state.get("bit_generator", "")).rpartition(".")[2]
        state = sorted((state | {"bit_generator": name}).items())
    if isinstance(state, list | tuple):
        yield "("
        for item in state:
            yield from _tokens(item)
        yield ")"
    else:
        yield repr(state)
