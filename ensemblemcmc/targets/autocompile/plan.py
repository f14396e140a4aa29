"""From a function to a plan, and from a plan to compiled code."""

import contextlib
import functools
import hashlib
import math
import types
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np

from ensemblemcmc.compiling.callbacks import Callback
from ensemblemcmc.compiling.jit import dispatcher
from ensemblemcmc.targets.autocompile import MINIMUM_EVALUATIONS, Refusal, arrays, kernels, scalars
from ensemblemcmc.targets.autocompile.indexing import EditsInPlace
from ensemblemcmc.targets.autocompile.inputs import Inputs, Outside
from ensemblemcmc.targets.autocompile.objects import unpack
from ensemblemcmc.targets.autocompile.translator import Translator
from ensemblemcmc.targets.autocompile.values import (
    BOOL,
    FLOAT,
    ONE,
    ZERO,
    Array,
    Scalar,
    Unsupported,
    describe,
    literal,
)
from ensemblemcmc.targets.autocompile.writer import Writer, flatten

# Numba's compile time, on the slow side, in nanoseconds.
START_NS, LINE_NS = 0.2e9, 2e6
ALLOCATING_FACTOR = 3  # reference counts multiply the work
LEAST_SPEED_UP = 1.25  # a smaller estimated gain is within the estimate's error
MOST_CACHED = 200  # functions on disk
_FLOATS = numba.types.CPointer(numba.float64)


class Compiled:
    """Machine code for a log density, and the places outside it that it reads.

    `callback(position, value)` takes the addresses of contiguous float64 data. It returns 1 if it
    wrote the log density, and 0 if Python has to decide: for NaN, +inf, or a possible exception.
    """

    def __init__(self, code: int, outside: Outside, dimension: int) -> None:
        self.callback = Callback(code, outside.table.ctypes.data, outside)
        self.refresh = outside.refresh
        self.dimension = dimension

    def __call__(self, position: np.ndarray) -> float | None:
        if position.shape != (self.dimension,) or position.dtype != np.float64:
            return None
        words = np.concatenate([position, [math.nan]])
        address = words.ctypes.data
        return float(words[-1]) if self.callback(address, address + position.nbytes) else None


class Plan(NamedTuple):
    """A function that can be compiled, and after how many evaluations that repays itself."""

    break_even: float
    source: str
    allocates: bool
    inputs: Inputs
    dimension: int
    location: tuple[str, int]

    def compile(self) -> Compiled | Refusal:
        try:
            code, _ = _build(self.source, tuple(self.inputs.types), self.allocates)
        except Exception as error:  # Python can always run the function
            return Refusal(*self.location, f"Numba could not compile it ({type(error).__name__})")
        return Compiled(code, Outside(self.inputs), self.dimension)


@functools.cache
def _build(source: str, table: tuple[Any, ...], allocates: bool) -> tuple[int, object]:
    """The address of the machine code, and its owner. The code is kept on disk by its digest."""
    name = "density_" + hashlib.sha256(repr((source, table)).encode()).hexdigest()[:32]
    namespace = {**kernels.NAMESPACE, "__name__": __name__}
    # The source holds numbers and generated names, and no text of the user's.
    exec(compile(f"def {name}(table, x, result):\n{source}", __file__, "exec"), namespace)
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": allocates}
    function = dispatcher(namespace[name], [kernels.__name__], **options)
    arguments = numba.types.CPointer(numba.types.Tuple(table)), _FLOATS, _FLOATS
    function.compile(numba.int64(*arguments))
    if function.stats.cache_path and function.stats.cache_misses:
        _prune(Path(function.stats.cache_path))
    built = function.overloads[arguments]
    return built.library.get_pointer_to_function(built.fndesc.llvm_func_name), function


def _prune(cache: Path) -> None:
    """Keep the entries that were read or written last."""
    with contextlib.suppress(OSError):  # another process is pruning too
        entries = sorted(cache.glob("*.nbc"), key=lambda entry: entry.stat().st_atime)
        for entry in entries[:-MOST_CACHED]:
            entry.unlink()


def analyse(
    function: Callable[..., Any], args: Sequence[Any], example: np.ndarray
) -> Plan | Refusal:
    """Translate `function(x, *args)`, without calling or compiling it.

    The plan holds for positions as long as the example. A list `args` is watched for edits, like
    everything else that the function reads.
    """
    eager = unrolling = False
    while True:
        translator = Translator(Writer(eager, unrolling), _origin(function))
        try:
            return _translate(translator, function, args, example)
        except EditsInPlace:
            eager = True
        except Unsupported as error:
            if unrolling or not translator.w.could_unroll:
                return Refusal(*translator.location, str(error))
            unrolling = True
        except Exception as error:  # Python can always run the function
            return Refusal(*translator.location, f"this is not compiled ({type(error).__name__})")


def _origin(function: Any) -> tuple[str, int]:
    while isinstance(function, functools.partial):
        function = function.func
    for candidate in (function, type(function).__call__):
        if isinstance(candidate, types.FunctionType | types.MethodType):
            return candidate.__code__.co_filename, candidate.__code__.co_firstlineno
    return "<built-in>", 1


def _translate(translator: Translator, function: Any, args: Any, example: np.ndarray) -> Plan:
    w, inputs, start = translator.w, translator.inputs, translator.location
    if example.dtype != np.float64:
        raise Unsupported(f"sampling in {example.dtype} is not compiled")
    inputs.require_quiet_errors()
    shape = (literal(len(example)),)
    x = Array(shape, FLOAT, lambda index: Scalar(f"x[{index[0].code}]", FLOAT, faithful=True))
    x = arrays.copy(w, x) if w.eager else x
    given = unpack(inputs, inputs.lift(args if type(args) is list else tuple(args)))
    result = translator.call(inputs.lift(function), [x, *given], {})
    if isinstance(result, Array) and result.shape == (ONE,):
        result = arrays.row(w, result, ZERO)
    if not isinstance(result, Scalar) or result.dtype == BOOL:
        raise Unsupported(f"the function returns {describe(result)}, not one float")
    w.emit(f"result[0] = {scalars.cast(result, FLOAT)}")
    w.emit("return 1 * (result[0] < inf)")
    inputs.declare()

    lines = list(flatten(w.lines))
    compile_ns = (START_NS + LINE_NS * len(lines)) * (ALLOCATING_FACTOR if w.allocates else 1)
    break_even = math.inf
    if w.python_ns > LEAST_SPEED_UP * w.compiled_ns:
        break_even = max(MINIMUM_EVALUATIONS, math.ceil(compile_ns / (w.python_ns - w.compiled_ns)))
    return Plan(break_even, "\n".join(lines), w.allocates, inputs, len(example), start)
