"""From a function to a plan, from a plan to compiled code, and keeping that code's inputs fresh."""

import enum
import functools
import math
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from ensemblemcmc.compiling.jit import dispatcher
from ensemblemcmc.targets.autocompile import MINIMUM_EVALUATIONS, Refusal, arrays, indexing, scalars
from ensemblemcmc.targets.autocompile.inputs import Inputs, Watch, argument, form
from ensemblemcmc.targets.autocompile.kernels import NAMESPACE
from ensemblemcmc.targets.autocompile.objects import unpack
from ensemblemcmc.targets.autocompile.translator import Translator
from ensemblemcmc.targets.autocompile.values import (
    BOOL,
    FLOAT,
    ONE,
    ZERO,
    Array,
    Items,
    Record,
    Scalar,
    Unsupported,
    describe,
    literal,
    stored,
)
from ensemblemcmc.targets.autocompile.writer import flatten

# Numba's compile time, on the slow side, in nanoseconds.
START_NS, LINE_NS, ALLOCATION_NS = 0.4e9, 4e6, 0.4e9
LEAST_SPEED_UP = 1.25  # a smaller estimated gain is within the estimate's error
POSITION = numba.float64[::1]
ParameterNames = Mapping[str, int | Sequence[int]]


class Change(enum.Enum):
    NOTHING = enum.auto()
    ARGUMENTS = enum.auto()  # `Compiled.arguments` is a new tuple, of the same types
    VOID = enum.auto()  # analyse the function again


class Compiled:
    """`function(x, *arguments)` is the log density, or NaN where Python has to decide."""

    def __init__(self, function: Any, inputs: Inputs) -> None:
        self.function = function
        self.arguments = tuple(inputs.arguments)
        self._watches = [Watch(w.read, w.seen, w.slot, w.form) for w in inputs.watches]
        self._invariants = inputs.invariants

    def refresh(self) -> Change:
        """Look again at all that the function reads. After `VOID` this object is of no use."""
        before = self.arguments
        try:
            valid = all(map(self._follow, self._watches)) and all(h() for h in self._invariants)
        except (AttributeError, LookupError, ValueError):  # deleted
            valid = False
        if not valid:
            return Change.VOID
        return Change.NOTHING if self.arguments is before else Change.ARGUMENTS

    def _follow(self, watch: Watch) -> bool:
        now, seen, slot = watch.read(), watch.seen, watch.slot
        if slot is None:
            return now is seen or (type(now) is types.MethodType and now == seen)
        if form(now) != watch.form:
            return False
        if now is not seen:
            watch.seen = now
            self.arguments = (*self.arguments[:slot], argument(now), *self.arguments[slot + 1 :])
        return True


@dataclass(frozen=True)
class Plan:
    """A function that can be compiled, and after how many evaluations that repays itself."""

    break_even: float
    source: str
    _allocates: bool
    _inputs: Inputs
    _location: tuple[str, int]

    def compile(self) -> Compiled | Refusal:
        signature = (POSITION, *map(numba.typeof, self._inputs.arguments))
        try:
            return Compiled(_build(self.source, signature, self._allocates), self._inputs)
        except Exception as error:  # Python can always run the function
            return Refusal(*self._location, f"Numba could not compile it ({type(error).__name__})")


@functools.lru_cache(maxsize=128)
def _build(source: str, signature: tuple[Any, ...], allocates: bool) -> Any:
    namespace = {**NAMESPACE, "__name__": __name__}
    exec(source, namespace)  # holds numbers and generated names, and no text of the user's
    function = dispatcher(namespace["log_density"], (), nogil=True, _nrt=allocates)
    function.compile(numba.float64(*signature))
    return function


def analyse(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    example_position: np.ndarray,
    parameter_names: ParameterNames | None = None,
) -> Plan | Refusal:
    """Translate `function(x, *args, **kwargs)`, without calling or compiling it.

    The plan holds for positions as long as the example. With `parameter_names`, the function
    takes a dict of the coordinates at those indices. A list `args` and a dict `kwargs` are
    watched for edits, like everything else that the function reads.
    """
    translator = Translator(eager=False)
    call = function, args, kwargs, example_position, parameter_names
    try:
        try:
            return _translate(translator, *call)
        except indexing.EditsInPlace:
            return _translate(translator := Translator(eager=True), *call)
    except Unsupported as error:
        return Refusal(*translator.location, str(error))
    except Exception as error:  # Python can always run the function
        return Refusal(*translator.location, f"this line is not compiled ({type(error).__name__})")


def _quiet_errors() -> bool:
    return {"ignore", "warn"}.issuperset(np.geterr().values())


def _translate(
    translator: Translator, function: Any, args: Any, kwargs: Any, example: np.ndarray, names: Any
) -> Plan:
    w, inputs = translator.w, translator.inputs
    if code := getattr(function, "__code__", None):
        translator.location = code.co_filename, code.co_firstlineno
    start = translator.location
    if example.dtype != np.float64:
        raise Unsupported(f"{example.dtype} positions are not compiled")
    if not _quiet_errors():
        raise Unsupported("np.seterr asks NumPy to act on floating-point errors")
    inputs.invariants.append(_quiet_errors)
    x: Any = stored("x", (literal(len(example)),), FLOAT, editable=False)
    w.require(f"len(x) == {len(example)}")
    if names is not None:
        keys = {name: np.asarray(index).tolist() for name, index in names.items()}
        x = Record({name: indexing.get(w, x, _key(index)) for name, index in keys.items()})
    given = unpack(inputs, inputs.lift(args if type(args) is list else tuple(args)))
    result = translator.call(inputs.lift(function), [x, *given], inputs.entries(kwargs))
    if isinstance(result, Array) and result.shape == (ONE,):
        result = arrays.row(w, result, ZERO)
    if not isinstance(result, Scalar) or result.dtype == BOOL:
        raise Unsupported(f"the function returns {describe(result)}, not one float (blobs?)")
    w.emit(f"return {scalars.cast(result, FLOAT)}")

    lines = list(flatten(w.lines))
    compile_ns = START_NS + LINE_NS * len(lines) + ALLOCATION_NS * w.allocates
    break_even = math.inf
    if w.python_ns > LEAST_SPEED_UP * w.compiled_ns:
        break_even = max(MINIMUM_EVALUATIONS, math.ceil(compile_ns / (w.python_ns - w.compiled_ns)))
    parameters = "".join(f", a{slot}" for slot in range(len(inputs.arguments)))
    source = "\n".join([f"def log_density(x{parameters}):", *lines])
    return Plan(break_even, source, w.allocates, inputs, start)


def _key(index: Any) -> Any:
    return Items(tuple(map(literal, index)), list) if isinstance(index, list) else literal(index)
