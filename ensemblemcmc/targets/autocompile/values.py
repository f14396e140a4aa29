"""What the translator knows about a value. Anything else is a Python object, held in `Known`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

# Element types, narrowest first. A NUMBER is stored as a float, but Python may hold an integer.
BOOL, INT, NUMBER, FLOAT = range(4)
LARGEST_INT = 2**53  # up to here Python integers, int64 and float64 all agree

Value = Any


class Unsupported(Exception):
    """The reason for a refusal. The translator adds the line."""


class Scalar(NamedTuple):
    code: str
    dtype: int
    example: Any = None  # a typical value, for counting work; the value itself if `constant`
    constant: bool = False
    boxed: bool = False  # Python may hold a 0-d array, which `+=` would edit in place
    faithful: bool = False  # if it is zero, it has the sign of Python's: see `scalars.is_faithful`


Index = tuple[Scalar, ...]


@dataclass(frozen=True, eq=False)
class Array:
    """An array as a rule for its elements, so that expressions fuse and views cost nothing."""

    shape: Index
    dtype: int
    at: Callable[[Index], Scalar]
    name: str = ""  # the variable that holds exactly this array, if any
    editable: bool = False  # memory that this evaluation allocated
    costly: bool = False  # an element is dearer to recompute than to store


@dataclass(frozen=True)
class Items:
    """A tuple or list of known length."""

    items: tuple[Value, ...]
    kind: type = tuple


@dataclass(eq=False)
class Record:
    """A dictionary made during the evaluation."""

    fields: dict[Any, Value]
    forks: frozenset[str]  # those open where it was made: see `Writer.fork`
    was_shared: bool = False  # something holds its keys as they were


@dataclass(eq=False)
class Growing:
    """A list built by appending: see `lists`."""

    forks: frozenset[str]
    start: Any  # the gap in the source where it was made
    appends: list[tuple[Value, Any]] = field(default_factory=list)  # items, and their gaps
    was_shared: bool = False
    buffer: str = ""
    length: str = ""
    dtype: int | None = None
    size: float = 0


@dataclass(frozen=True, eq=False)
class Series:
    """Something to loop over: a range, a long list, a zip."""

    length: Scalar
    item: Callable[[Scalar], Value]
    unrolled: bool = False  # its items differ in kind, so each needs its own code
    once: bool = False  # an iterator, which a loop uses up
    early: bool = False  # computed ahead, where Python would interleave it with its use


@dataclass(frozen=True)
class Cursor:
    series: Series
    position: Scalar


@dataclass(frozen=True)
class Partial:
    """A callable with some arguments given: a bound method, or a partial."""

    function: Value
    args: tuple[Value, ...]
    kwargs: dict[str, Value]


@dataclass(frozen=True)
class Density:
    """A SciPy distribution or one of its methods, with the parameters that it was frozen with."""

    family: str
    args: tuple[Value, ...]
    kwargs: dict[str, Value]
    method: str | None = None


@dataclass(frozen=True, eq=False)
class Known:
    object: Any

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Known) and self.object is other.object

    def __hash__(self) -> int:
        return id(self.object)


NONE = Known(None)
QUIET = Known(np.errstate)  # a context that only silences warnings
DTYPES = {bool: BOOL, int: INT, float: FLOAT}


def literal(number: float) -> Scalar:
    if type(number) is int and abs(number) > LARGEST_INT:
        raise Unsupported("an integer beyond 2**53 could overflow; write it as a float")
    return Scalar(f"({number!r})", DTYPES[type(number)], number, constant=True)


ZERO, ONE = literal(0), literal(1)


def constant(thing: Any) -> Value:
    if type(thing) in (tuple, frozenset):
        return Items(tuple(map(constant, thing)))
    is_huge = type(thing) is int and abs(thing) > LARGEST_INT
    return literal(thing) if type(thing) in DTYPES and not is_huge else Known(thing)


@dataclass(frozen=True, eq=False)
class Function:
    """Code to write in place. `home` gives its globals, and its cells unless it is nested."""

    code: Any
    home: Any
    defaults: Value = NONE
    keywords: Value = NONE
    cells: Items | None = None
    annotations: Value = NONE


def stored(name: str, shape: Index, dtype: int, editable: bool) -> Array:
    def at(index: Index) -> Scalar:
        return Scalar(f"{name}[{', '.join(i.code for i in index)}]", dtype)

    return Array(shape, dtype, at, name, editable)


def fixed(value: Value) -> Any:
    """The Python value of something that has to be the same in every evaluation."""
    match value:
        case Known():
            return value.object
        case Scalar(constant=True):
            return value.example
    raise Unsupported("a key, axis or option here has to be a constant")


def describe(value: Value) -> str:
    match value:
        case Known(object=thing) if type(thing) is np.ndarray:
            return f"an array of {thing.dtype}"
        case Known(object=int()):
            return "an integer beyond 2**53"
        case Known(object=thing):
            name = getattr(thing, "__name__", None) if callable(thing) else None
            return name or f"a {type(thing).__name__} object"
        case Items():
            return f"a {value.kind.__name__}"
        case Scalar(dtype=dtype) if dtype == BOOL:
            return "a boolean"
    names = {Scalar: "a number", Array: "an array", Record: "a dict", Growing: "a list"}
    return names.get(type(value), "a sequence or function")
