"""Everything that a function reads from outside: found, passed in a table, and watched.

Compiled code reads an array through its address, so it sees edits in place at once.
"""

import functools
import inspect
import itertools
import operator
import types
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numba
import numpy as np

from ensemblemcmc.targets.autocompile import arrays
from ensemblemcmc.targets.autocompile.values import (
    BOOL,
    FLOAT,
    INT,
    LARGEST_INT,
    NUMBER,
    ONE,
    Array,
    Index,
    Items,
    Known,
    Partial,
    Scalar,
    Unsupported,
    Value,
    constant,
    literal,
)
from ensemblemcmc.targets.autocompile.writer import MOST_UNROLLED, Writer

MOST_WATCHES = 2000
MISSING = object()
_DTYPES: dict[Any, int] = {np.dtype(bool): BOOL, np.dtype(np.int64): INT, np.dtype(float): FLOAT}
_SCALARS: dict[type, int] = {float: FLOAT, np.float64: FLOAT, int: INT, np.int64: INT}
_NUMBA = {BOOL: numba.uint8, INT: numba.int64, FLOAT: numba.float64}
_FIELDS = (types.MemberDescriptorType, type(vars(Scalar)["code"]))  # slots, named tuples
_PLAIN_LOOKUP = {k.__getattribute__ for k in (object, tuple, types.SimpleNamespace)}
_LAZY = ("numpy", "scipy")  # these import their submodules on first use
_layout = operator.attrgetter("shape", "strides", "dtype")


def _form(thing: Any) -> Any:
    """What compiled code assumes about a word of the table, or None for what cannot be one."""
    if type(thing) is np.ndarray:
        return _layout(thing) if thing.dtype in _DTYPES and thing.flags.aligned else None
    dtype = _SCALARS.get(type(thing))
    return None if dtype == INT and abs(int(thing)) > LARGEST_INT else dtype


def _word(thing: Any) -> int:
    if type(thing) is np.ndarray:
        return thing.ctypes.data
    return int(np.float64(thing).view(np.int64) if isinstance(thing, float) else thing)


class Watch(NamedTuple):
    """A place that the function reads, and the word of the table that carries it, if one does."""

    read: Callable[[], Any]
    slot: int | None = None
    form: Any = None


class Outside:
    """The table that compiled code reads, kept in step with the places that it came from."""

    def __init__(self, inputs: "Inputs") -> None:
        self._passed = list(inputs.passed)  # keeps the arrays alive
        self.table = np.array([*map(_word, self._passed), 0], np.int64)
        self._watches, self._seen = inputs.watches, list(inputs.seen)
        self._reads = [watch.read for watch in inputs.watches]
        self._invariants = inputs.invariants
        self._layouts = self._current_layouts()

    def _current_layouts(self) -> list[Any]:
        return [_layout(thing) for thing in self._passed if type(thing) is np.ndarray]

    def refresh(self) -> bool:
        """Look again at all that the function reads. False if it has to be analysed again."""
        try:
            now = list(map(operator.call, self._reads))
        except (AttributeError, LookupError, ValueError):  # deleted
            return False
        for i in itertools.compress(itertools.count(), map(operator.is_not, now, self._seen)):
            _, slot, form = self._watches[i]
            if slot is None:  # each lookup of a method makes a new one
                if not (type(now[i]) is types.MethodType and now[i] == self._seen[i]):
                    return False
            elif _form(now[i]) != form:
                return False
            else:
                self._passed[slot] = self._seen[i] = now[i]
                self.table[slot] = _word(now[i])
        return self._current_layouts() == self._layouts and all(
            map(operator.call, self._invariants)
        )


class Inputs:
    def __init__(self, w: Writer) -> None:
        self.w = w
        self.passed: list[Any] = []  # the number or array behind each word of the table
        self.types: list[Any] = []
        self.watches: list[Watch] = []
        self.seen: list[Any] = []
        self.invariants: list[Callable[[], bool]] = []
        self._preamble = w.gap()
        self._values: dict[Any, Value] = {}

    def declare(self) -> None:
        if self.passed:
            with self.w.filling(self._preamble):
                self.w.emit(
                    "".join(f"a{slot}, " for slot in range(len(self.passed))) + "= table[0]"
                )

    def require_quiet_errors(self) -> None:
        """Compiled code issues no floating-point warnings, so they must be no more than that."""
        filters = list(warnings.filters)

        def is_quiet() -> bool:
            modes_are_quiet = {"ignore", "warn"}.issuperset(np.geterr().values())
            return modes_are_quiet and (warnings.filters == filters or not _warnings_raise())

        if _warnings_raise() or not is_quiet():
            raise Unsupported("np.seterr or a warnings filter turns NumPy's warnings into errors")
        self.invariants.append(is_quiet)

    def read(self, getter: Callable[..., Any], owner: Any, *key: Any) -> Value:
        """The value of `getter(owner, *key)`, which is watched from now on."""
        place = getter, id(owner), key
        if place in self._values:
            return self._values[place]
        if len(self.watches) > MOST_WATCHES:
            raise Unsupported("the function reads too many separate values; put them in an array")
        read = functools.partial(getter, owner, *key)
        thing = read()
        is_literal = (
            type(thing) is float and type(owner) is types.ModuleType and _holds_constants(owner)
        )
        is_literal |= type(thing) is int and self.w.specialises(thing, np.inf)
        form = None if is_literal else _form(thing)
        self.watches.append(Watch(read, None if form is None else len(self.passed), form))
        self.seen.append(thing)
        self._values[place] = Known(thing)  # ends the descent into a list that holds itself
        self._values[place] = constant(thing) if is_literal else self.lift(thing)
        return self._values[place]

    def lift(self, thing: Any) -> Value:
        """The value of an object. Numbers and arrays go into the table."""
        kind = type(thing)
        if _form(thing) is not None:
            return self._array(thing) if kind is np.ndarray else self._scalar(thing)
        if kind in (bool, np.bool_):
            return literal(bool(thing))
        if kind in (list, tuple):
            return self._sequence(thing)
        if kind is types.MethodType:
            return Partial(Known(thing.__func__), (self.lift(thing.__self__),), {})
        if kind is functools.partial:
            args = tuple(map(self.lift, thing.args))
            return Partial(self.lift(thing.func), args, self.entries(thing.keywords))
        return Known(thing)

    def entries(self, mapping: Mapping[Any, Any]) -> dict[Any, Value]:
        return {key: self.read(operator.getitem, mapping, key) for key in self.keys(mapping)}

    def keys(self, mapping: Mapping[Any, Any]) -> list[Any]:
        keys = list(mapping)
        self.invariants.append(lambda: list(mapping) == keys)
        return keys

    def global_name(self, function: Any, name: str) -> Value:
        for namespace in (function.__globals__, function.__builtins__):
            if (value := self.read(dict.get, namespace, name, MISSING)) != Known(MISSING):
                return value
        raise Unsupported(f"the name {name} is not defined")

    def attribute(self, thing: Any, name: str) -> Value:
        """An attribute whose lookup runs no code. A property is returned for the caller to call."""
        kind = type(thing)
        found = inspect.getattr_static(thing, name, MISSING)
        if kind is types.ModuleType and (found is not MISSING or thing.__name__ in _LAZY):
            return self.read(getattr, thing, name)
        if found is not MISSING and (kind is type or kind.__getattribute__ in _PLAIN_LOOKUP):
            if kind is not type and found is not inspect.getattr_static(kind, name, MISSING):
                return self.read(getattr, thing, name)  # the instance's own, so no descriptor
            if type(found) is property and kind is not type:
                return self.class_attribute(thing, name)
            is_plain = type(found) in (types.FunctionType, staticmethod, classmethod, *_FIELDS)
            if is_plain or not hasattr(type(found), "__get__"):
                return self.read(getattr, thing, name)
        raise Unsupported(f"the attribute {name} of a {kind.__name__} is not plain data")

    def class_attribute(self, thing: Any, name: str) -> Value:
        self.read(type, thing)  # reloading a module in a notebook gives its objects a new class
        return self.read(getattr, type(thing), name)

    def _pass(self, thing: Any, numba_type: Any) -> str:
        self.passed.append(thing)
        self.types.append(numba_type)
        return f"a{len(self.passed) - 1}"

    def _scalar(self, number: Any) -> Scalar:
        dtype = _SCALARS[type(number)]
        example = int(number) if dtype == INT else None
        return Scalar(self._pass(number, _NUMBA[dtype]), dtype, example, faithful=True)

    def _count(self, number: int) -> Scalar:
        """A length or a stride. Most are passed, so that data of another size reuse the code."""
        return (
            literal(number) if number == 1 or self.w.specialises(number) else self._scalar(number)
        )

    def _array(self, array: np.ndarray) -> Value:
        dtype = _DTYPES[array.dtype]
        name = self._pass(array, numba.types.CPointer(_NUMBA[dtype]))
        strides = [self._count(stride // array.itemsize) for stride in array.strides]

        def at(index: Index) -> Scalar:
            pairs = zip(index, strides, strict=True)
            terms = [i.code if step == ONE else f"{i.code} * {step.code}" for i, step in pairs]
            item = f"{name}[{' + '.join(terms) or 0}]"
            return Scalar(f"({item} != 0)" if dtype == BOOL else item, dtype, faithful=True)

        if not array.ndim:
            return at(())._replace(boxed=True)
        return Array(tuple(map(self._count, array.shape)), dtype, at)

    def _sequence(self, thing: Any) -> Value:
        items = tuple(thing)
        if len(items) > MOST_UNROLLED and (forms := set(map(_form, items))) <= {FLOAT, INT}:
            if type(thing) is list:
                self.invariants.append(
                    lambda: len(thing) == len(items) and all(map(operator.is_, thing, items))
                )
            array = self._array(np.array(items))
            if len(forms) > 1:
                array = arrays.retyped(array, NUMBER)
            return arrays.series(self.w, array)
        if type(thing) is list:
            self.invariants.append(lambda: len(thing) == len(items))
        values = (self.read(operator.getitem, thing, i) for i in range(len(items)))
        return Items(tuple(values), type(thing))


def _holds_constants(module: types.ModuleType) -> bool:
    """Whether the module's numbers are constants of mathematics."""
    return module.__name__ in ("math", "numpy")


def _warnings_raise() -> bool:
    for action, message, category, module, line in warnings.filters:
        if issubclass(RuntimeWarning, category):
            if action == "error":
                return True
            if not (message or module or line):
                break
    return False
