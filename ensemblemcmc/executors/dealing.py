"""How many items go into each task: few enough to balance, and enough to outlast the overhead."""

import math
from collections.abc import Iterator

# Seconds. A shorter task costs more than it can balance, and a longer one saves no overhead.
_SHORTEST_TASK, _LONGEST_TASK = 1e-3, 50e-3
_MEMORY = 0.8  # the weight of earlier calls in the estimates


class Dealer:
    """Deals items in rounds of equal chunks, holding back more the less evenly they take time.

    At most it holds back half of what is left, which is the factoring rule of Hummel, Schonberg and
    Flynn (1992). Until it has seen a time, each item is a task.
    """

    def __init__(self) -> None:
        self._mean = self._mean_square = 0.0
        self.has_learned = False

    def learn(self, seconds: list[float]) -> None:
        if seconds:
            kept = _MEMORY if self.has_learned else 0.0
            weight = (1 - kept) / len(seconds)
            self._mean = kept * self._mean + weight * sum(seconds)
            self._mean_square = kept * self._mean_square + weight * sum(s * s for s in seconds)
            self.has_learned = True

    def cut(self, length: int, workers: int | None) -> Iterator[slice]:
        start = 0
        while start < length:
            share = math.ceil((length - start) / workers) if workers else 1
            size = self._size(share) if self.has_learned else 1
            stop = min(length, start + size * (workers or 1))
            yield from (slice(first, first + size) for first in range(start, stop, size))
            start = stop

    def _size(self, share: int) -> int:
        """The next chunk, if each worker has `share` items left to do."""
        mean = max(self._mean, 1e-9)
        unevenness = math.sqrt(max(self._mean_square / mean**2 - 1, 0))
        held_back = int(share * min(unevenness, 0.5))
        size = share - held_back if held_back * mean >= _SHORTEST_TASK else share
        return max(1, min(size, int(_LONGEST_TASK / mean)))
