"""Everything that a function reads from outside: found, passed as arguments, and watched."""

import functools
import inspect
import operator
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemblemcmc.targets.autocompile import arrays
from ensemblemcmc.targets.autocompile.values import (
    BOOL,
    FLOAT,
    INT,
    LARGEST_INT,
    ONE,
    Items,
    Known,
    Partial,
    Scalar,
    Unsupported,
    Value,
    literal,
    stored,
)
from ensemblemcmc.targets.autocompile.writer import Writer

MOST_ITEMS = 16  # longer lists of numbers are passed as arrays
MISSING = object()
_DTYPES: dict[Any, int] = {np.dtype(bool): BOOL, np.dtype(np.int64): INT, np.dtype(float): FLOAT}
_SCALARS: dict[type, int] = {float: FLOAT, np.float64: FLOAT, int: INT, np.int64: INT}
_FIELDS = (types.MemberDescriptorType, type(vars(Scalar)["code"]))  # slots, named tuples
_PLAIN_LOOKUP = {k.__getattribute__ for k in (object, tuple, types.SimpleNamespace)}


def form(thing: Any) -> Any:
    """What compiled code assumes about an argument, or None for what cannot be one."""
    if type(thing) is np.ndarray:
        flags = thing.flags
        layout = flags.c_contiguous, flags.f_contiguous, flags.writeable, flags.aligned
        return thing.dtype, [length == 1 for length in thing.shape], layout
    dtype = _SCALARS.get(type(thing))
    return None if dtype == INT and abs(int(thing)) > LARGEST_INT else dtype


def argument(thing: Any) -> Any:
    if type(thing) is np.ndarray:
        return thing
    return int(thing) if form(thing) == INT else float(thing)


@dataclass(slots=True)
class Watch:
    """A place that the function reads, what it held, and the argument that carries it, if any."""

    read: Callable[[], Any]
    seen: Any
    slot: int | None = None
    form: Any = None


class Inputs:
    def __init__(self, w: Writer) -> None:
        self.w = w
        self.arguments: list[Any] = []
        self.watches: list[Watch] = []
        self.invariants: list[Callable[[], bool]] = []
        self._preamble = w.gap()
        self._values: dict[Any, Value] = {}

    def read(self, getter: Callable[..., Any], owner: Any, *key: Any) -> Value:
        """The value of `getter(owner, *key)`, which is watched from now on."""
        place = getter, id(owner), key
        if place not in self._values:
            read = functools.partial(getter, owner, *key)
            self.watches.append(watch := Watch(read, read()))
            self._values[place] = Known(watch.seen)  # ends the descent into a list in itself
            if form(watch.seen) is not None:
                watch.slot, watch.form = len(self.arguments), form(watch.seen)
            self._values[place] = self.lift(watch.seen)
        return self._values[place]

    def lift(self, thing: Any) -> Value:
        """The value of an object. Numbers and arrays become arguments."""
        kind = type(thing)
        if kind is bool:
            return literal(thing)
        if form(thing) is not None:
            return self._pass(thing)
        if kind in (list, tuple):
            return self._sequence(thing)
        if kind is int:
            return literal(thing)
        if isinstance(thing, np.ndarray | np.generic) or kind.__module__.startswith("pandas"):
            raise Unsupported(f"a {kind.__name__} is not a plain float64, int64 or bool array")
        if kind is types.MethodType:
            return Partial(Known(thing.__func__), (self.lift(thing.__self__),), {})
        if kind is functools.partial:
            args = tuple(map(self.lift, thing.args))
            return Partial(self.lift(thing.func), args, self.entries(thing.keywords))
        return Known(thing)

    def entries(self, mapping: dict[Any, Any]) -> dict[Any, Value]:
        keys = list(mapping)
        self.invariants.append(lambda: list(mapping) == keys)
        return {key: self.read(operator.getitem, mapping, key) for key in keys}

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
            if type(found) is property and kind is not type:
                return self.read(getattr, kind, name)
            is_plain = type(found) in (types.FunctionType, staticmethod, *_FIELDS)
            if is_plain or not hasattr(type(found), "__get__"):
                return self.read(getattr, thing, name)
        raise Unsupported(f"the attribute {name} of a {kind.__name__} is not plain data")

    def _pass(self, thing: Any) -> Value:
        name = f"a{len(self.arguments)}"
        self.arguments.append(argument(thing))
        if type(thing) is not np.ndarray:
            return Scalar(name, form(thing), int(thing) if form(thing) == INT else None)
        if thing.dtype not in _DTYPES or not thing.ndim or not thing.flags.aligned:
            described = f"{thing.ndim}-d {thing.dtype}"
            raise Unsupported(f"a {described} array is not a plain float64, int64 or bool array")
        with self.w.filling(self._preamble):
            shape = tuple(
                ONE if length == 1 else self.w.let(f"{name}.shape[{axis}]", INT, length)
                for axis, length in enumerate(thing.shape)
            )
        return stored(name, shape, _DTYPES[thing.dtype], editable=False)

    def _sequence(self, thing: Any) -> Value:
        items = tuple(thing)
        forms = {_SCALARS.get(type(item)) for item in items}
        if len(items) > MOST_ITEMS and forms in ({FLOAT}, {INT}):
            if type(thing) is list:
                self.invariants.append(
                    lambda: len(thing) == len(items) and all(map(operator.is_, thing, items))
                )
            return arrays.series(self.w, self._pass(np.array(items)))
        self.invariants.append(lambda: len(thing) == len(items))
        values = (self.read(operator.getitem, thing, i) for i in range(len(items)))
        return Items(tuple(values), type(thing))


_LAZY = ("numpy", "scipy")  # these import their submodules on first use
