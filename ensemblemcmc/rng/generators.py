"""A stream as a NumPy generator, for code that is not compiled."""

from typing import Any

import numpy as np

from ensemblemcmc.rng.keys import Key, bit_generator
from ensemblemcmc.rng.streams import Stream


class StreamGenerator:
    """One generator that is moved from stream to stream, which is far cheaper than a new one."""

    def __init__(self) -> None:
        self._key: Key | None = None

    def at(self, stream: Stream) -> np.random.Generator:
        """The generator at block 1 of `stream`, valid until the next call."""
        if stream.key != self._key:
            self._generator = np.random.Generator(bit_generator(stream.key))
            self._state: Any = self._generator.bit_generator.state
            self._key = stream.key
        # NumPy and randomgen count up before they produce a block.
        self._state["state"]["counter"][:] = 0, stream.owner, stream.step, stream.purpose
        self._generator.bit_generator.state = self._state
        return self._generator
