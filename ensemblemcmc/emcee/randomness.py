"""The engine's counter streams, in the shape of NumPy's MT19937 state.

Files, other libraries and `numpy.random.set_state` expect that shape, so a place in our stream
travels inside it. Any other generator state is a seed.
"""

import functools
import hashlib
from typing import Any, NamedTuple

import numpy as np

from ensemblemcmc.ensemble.schedule import PYTHON_MOVE, Address
from ensemblemcmc.reporting import warn
from ensemblemcmc.rng.generators import StreamGenerator
from ensemblemcmc.rng.keys import PHILOX, Key, bit_generator, derive_key
from ensemblemcmc.rng.streams import Stream

TwisterState = tuple[str, np.ndarray, int, int, float]

_WORDS = 624
# The first 32-bit words of a state of ours. The mark ends in the version of this layout.
_HEADER = np.dtype([("mark", "S8"), ("key", "<u8", 4), ("step", "<i8"), ("is_compiled", "<i8")])
_HEADER_WORDS = _HEADER.itemsize // 4
_MARK = b"enmcmc01"
_STEP_WORD = _HEADER.fields["step"][1] // 4  # type: ignore[index]


class Place(NamedTuple):
    """Where a run stands. A compiled and a Python density differ by rounding, so that is kept."""

    key: Key
    step: int
    is_compiled: bool = False

    def as_twister_state(self) -> TwisterState:
        """Loaded into a real MT19937, each place starts an unrelated stream."""
        header, filling = _template(self.key, self.is_compiled)
        words = filling * np.uint32((2 * self.step + 1) & 0xFFFFFFFF)
        words[:_HEADER_WORDS] = header
        words[_STEP_WORD + 1], words[_STEP_WORD] = divmod(self.step, 2**32)
        return "MT19937", words, _WORDS, 0, 0.0

    @classmethod
    def of(cls, state: TwisterState, coords: np.ndarray) -> "Place":
        """The place that `state` holds, or the start of the stream that it and `coords` seed."""
        _, words, position, has_normal, normal = state
        words = np.asarray(words, "<u4")
        header = words[:_HEADER_WORDS].view(_HEADER)[0]
        if header["mark"] == _MARK and position == _WORDS:
            key = Key(PHILOX, tuple(header["key"]))
            return cls(key, int(header["step"]), bool(header["is_compiled"]))
        # The positions tell apart samplers that were built from one state of the global generator.
        numbers = np.append(np.asarray(coords, np.float64), [position, has_normal, normal])
        digest = hashlib.sha256(words.tobytes() + numbers.astype("<f8").tobytes())
        return cls(derive_key(int.from_bytes(digest.digest())), 0)


@functools.lru_cache(maxsize=16)
def _template(key: Key, is_compiled: bool) -> tuple[np.ndarray, np.ndarray]:
    header = np.array([(_MARK, key.words, 0, is_compiled)], _HEADER).view("<u4")
    return header, _words_from(key)


def _words_from(key: Key) -> np.ndarray:
    # Far from the engine's counters, since these words are published.
    return bit_generator(key).jumped().random_raw(_WORDS).astype(np.uint32)  # type: ignore[attr-defined]


def as_twister_state(seed: Any) -> TwisterState:
    """From a generator's state, or from anything that the engine takes as a seed."""
    if isinstance(seed, np.random.RandomState):
        seed = seed.get_state(legacy=False)
        if seed["bit_generator"] != "MT19937":
            generator = getattr(np.random, seed["bit_generator"])()
            generator.state = seed
            seed = generator
    if not isinstance(seed, tuple | list | dict):
        return "MT19937", _words_from(derive_key(seed)), _WORDS, 0, 0.0
    if isinstance(seed, dict):
        inner = seed["state"]
        cached = seed.get("has_gauss", 0), seed.get("gauss", 0.0)
        seed = seed["bit_generator"], inner["key"], inner["pos"], *cached
    name, key, position, has_normal, normal = seed if len(seed) != 3 else (*seed, 0, 0.0)
    words = np.array(key, np.uint32)
    if name not in ("MT19937", b"MT19937") or words.shape != (_WORDS,):
        raise ValueError("a generator state must come from RandomState.get_state()")
    return "MT19937", words, int(position), int(has_normal), float(normal)


class Randomness:
    """A sampler's generator: a state, which scripts may also reach as a RandomState."""

    def __init__(self, seed: Any) -> None:
        self._twister: np.random.RandomState | None = None
        #: The state, and the place that it stands for if known. Replaced whole, never in part.
        self.current: tuple[TwisterState, Place | None] = as_twister_state(seed), None

    @property
    def state(self) -> TwisterState:
        return self.current[0] if self._twister is None else as_twister_state(self._twister)

    @state.setter
    def state(self, seed: Any) -> None:
        if seed is None or (isinstance(seed, tuple | list) and not seed):
            return
        try:
            if seed is not self.current[0]:
                self.current = as_twister_state(seed), None
        except (TypeError, ValueError, KeyError) as error:
            message = f"random_state is not a seed or a generator's state, and is ignored: {error}"
            warn(message)
        else:
            self._twister = None

    @property
    def twister(self) -> np.random.RandomState:
        """Seeding this, or drawing from it, changes the next step."""
        if self._twister is None:
            self._twister = np.random.RandomState(0)
            self._twister.set_state(self.current[0])
        return self._twister

    @twister.setter
    def twister(self, generator: np.random.RandomState) -> None:
        self._twister = generator

    def place(self, coords: np.ndarray) -> Place:
        """Where the next step from `coords` draws."""
        if self._twister is not None:
            self.current = self.state, None
            self._twister.random()  # so that samplers which share it differ
            self._twister = None
        state, place = self.current
        return place or Place.of(state, coords)


class MoveGenerators:
    """RandomStates for moves written in Python, each on its own stream."""

    def __init__(self) -> None:
        self._streams = StreamGenerator()

    def at(self, address: Address, group: int = 0) -> np.random.RandomState:
        """Valid until the next call."""
        generator = self._streams.at(Stream(address.key, group, address.step, PYTHON_MOVE))
        return np.random.RandomState(generator.bit_generator)
