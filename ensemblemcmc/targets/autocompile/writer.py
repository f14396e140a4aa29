"""The source of the compiled function, and a count of the work that it and Python would do."""

import contextlib
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from ensemblemcmc.targets.autocompile.values import INT, Index, Scalar, Series, Unsupported

MOST_NAMES = 20_000
MOST_UNROLLED = 32
UNKNOWN_LENGTH = 10


class Gap(NamedTuple):
    """A place in the source that can be filled later."""

    lines: list[Any]
    depth: int
    repeats: float


def size(shape: Index) -> float:
    """The typical number of elements."""
    return math.prod(UNKNOWN_LENGTH if n.example is None else max(n.example, 0) for n in shape)


def flatten(lines: list[Any]) -> Iterator[str]:
    for line in lines:
        yield from flatten(line) if isinstance(line, list) else [line]


class Writer:
    """Variables are assigned once, except where paths merge, so a name stands for a value."""

    def __init__(self, eager: bool, unrolling: bool) -> None:
        self.eager = eager  # store every array at once, because the function edits some in place
        self.unrolling = unrolling  # take integers for constants, and write short loops out
        self.could_unroll = False
        self.forks: frozenset[str] = frozenset()
        self.revised: list[frozenset[str]] = []  # where each list was made whose type has changed
        self.lines: list[Any] = []
        self.depth = 1
        self.repeats = 1.0  # how often the current line runs in one evaluation
        self.python_ns = self.compiled_ns = 0.0
        self.allocates = False
        self.elements: dict[Any, Scalar] = {}  # those already computed in this block
        self._names = itertools.count()

    def name(self) -> str:
        if (count := next(self._names)) > MOST_NAMES:
            raise Unsupported("the function is too long to compile")
        return f"v{count}"

    def fork(self) -> str:
        """Note a jump or a loop that is still open.

        Two places with the same forks open run equally often, so an edit at the second of
        something made at the first is sure to happen exactly once.
        """
        self.forks |= {name := self.name()}
        return name

    def specialises(self, integer: int, largest: float = MOST_UNROLLED) -> bool:
        """Whether to take an integer from outside for a constant."""
        self.could_unroll |= abs(integer) <= largest
        return self.unrolling and abs(integer) <= largest

    def unrolls(self, series: Series) -> bool:
        length = series.length
        return series.unrolled or (length.constant and self.specialises(length.example))

    def emit(self, line: str) -> None:
        self.lines.append("    " * self.depth + line)

    def let(self, code: str, dtype: int, example: Any = None) -> Scalar:
        name = self.name()
        self.emit(f"{name} = {code}")
        self.charge(compiled=0.15)
        return Scalar(name, dtype, example)

    def require(self, condition: str) -> None:
        """Leave the point to Python unless this holds."""
        self.emit(f"if not ({condition}): return 0")

    def charge(self, python: float = 0, compiled: float = 0) -> None:
        self.python_ns += python * self.repeats
        self.compiled_ns += compiled * self.repeats

    def gap(self) -> Gap:
        self.lines.append([])
        return Gap(self.lines[-1], self.depth, self.repeats)

    @contextlib.contextmanager
    def filling(self, gap: Gap) -> Iterator[None]:
        outside = self.lines, self.depth, self.repeats, self.elements
        self.lines, self.depth, self.repeats = gap
        self.elements = {}
        yield
        self.lines, self.depth, self.repeats, self.elements = outside

    @contextlib.contextmanager
    def block(self, header: str, trips: float = 1) -> Iterator[None]:
        self.emit(header)
        with self.filling(Gap(self.lines, self.depth + 1, self.repeats * trips)):
            yield

    @contextlib.contextmanager
    def loop(self, shape: Index) -> Iterator[Index]:
        index = tuple(Scalar(self.name(), INT) for _ in shape)
        with contextlib.ExitStack() as stack:
            for i, n in zip(index, shape, strict=True):
                stack.enter_context(self.block(f"for {i.code} in range({n.code}):", size((n,))))
            yield index

    @contextlib.contextmanager
    def rehearsal(self) -> Iterator[Gap]:
        """Write code that is neither kept nor counted, to learn its type."""
        costs = self.python_ns, self.compiled_ns
        with self.filling(gap := Gap([], self.depth, 1)):
            yield gap
        self.python_ns, self.compiled_ns = costs
