"""Python's object protocol: attributes, containers and operators."""

import functools
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from ensemblemcmc.targets.autocompile import arrays, builtin_calls, indexing, lists, scalars
from ensemblemcmc.targets.autocompile.inputs import Inputs
from ensemblemcmc.targets.autocompile.values import (
    BOOL,
    NONE,
    Array,
    Cursor,
    Density,
    Growing,
    Items,
    Known,
    Partial,
    Record,
    Scalar,
    Series,
    Unsupported,
    Value,
    constant,
    describe,
    fixed,
    literal,
)
from ensemblemcmc.targets.autocompile.writer import Writer
from ensemblemcmc.targets.restated import arithmetic, arranging, distributions

_ATTRIBUTES: dict[str, Any] = {
    "T": np.transpose,
    "shape": np.shape,
    "size": np.size,
    "ndim": np.ndim,
}
_LIKE_FUNCTIONS = (
    "all any argmax argmin copy cumsum diagonal dot max mean min prod ravel repeat std sum trace "
    "transpose var"
)
_METHODS = {name: getattr(np, name) for name in _LIKE_FUNCTIONS.split()} | {
    "astype": np.array,
    "clip": arithmetic.clip_method,
    "flatten": arranging.flatten,
    "reshape": arranging.reshape,
}


def require_reusable(values: Iterable[Value]) -> tuple[Value, ...]:
    """Iterators are translated as what they would yield, which holds for one use only."""
    values = tuple(values)
    if any(isinstance(value, Series) and value.once for value in values):
        raise Unsupported("an iterator kept in a variable or a container is not compiled")
    return values


def attribute(caller: Any, value: Value, name: str) -> Value:
    inputs = caller.inputs
    match value:
        case Array() if name in _ATTRIBUTES:
            return caller.call(Known(_ATTRIBUTES[name]), [value], {})
        case Array() if name in _METHODS:
            return Partial(Known(_METHODS[name]), (value,), {})
        case Growing() if name == "append":
            return Partial(Known(_append), (value,), {})
        case Record() | Known(object=dict()) if name in _DICT_METHODS:
            return Partial(Known(_DICT_METHODS[name]), (value,), {})
        case Density(method=None):
            return Density(value.family, value.args, value.kwargs, name)
        case Known(object=np.ufunc()) if name == "outer":
            return Partial(Known(arranging.ufunc_outer), (value,), {})
        case Known(object=str(text)) if _text(value) and name in ("lower", "upper"):
            return Partial(Known(_itself), (Known(getattr(text, name)()),), {})
        case Known(object=thing):
            if found := _scipy_method(inputs, thing, name):
                return found
            found = inputs.attribute(thing, name)
            if isinstance(found, Known) and type(found.object) is property:
                return caller.call(Known(found.object.fget), [value], {})
            return found
    raise Unsupported(f"the attribute {name} of {describe(value)} is not compiled")


def _scipy_method(inputs: Inputs, thing: Any, name: str) -> Value | None:
    """A method of a distribution, or of one that was frozen outside the function."""
    if family := distributions.family_of(thing):
        return Density(family, (), {}, name)
    kind = type(thing)
    if not str(kind.__module__).startswith("scipy.stats."):
        return None
    if kind.__name__ == "multivariate_normal_frozen" and name == "logpdf":
        return Partial(Known(distributions.frozen_multivariate_normal), (Known(thing),), {})
    if family := distributions.family_of(distributions.unfrozen(thing)):
        args, kwargs = (inputs.read(getattr, thing, part) for part in ("args", "kwds"))
        return Density(family, unpack(inputs, args), fields(inputs, kwargs), name)
    if callable(getattr(kind, name, None)):
        label = getattr(getattr(thing, "dist", thing), "name", kind.__name__.removesuffix("_gen"))
        raise Unsupported(f"{label}.{name} is not compiled")
    return None


def item(inputs: Inputs, value: Value, key: Value) -> Value:
    match value:
        case Known(object=thing) if type(thing) is dict and fixed(key) in thing:
            return inputs.read(operator.getitem, thing, fixed(key))
        case Known(object=thing) if type(thing) is np.ndarray and thing.dtype.names:
            if fixed(key) in thing.dtype.names:
                return inputs.read(operator.getitem, thing, fixed(key))
    return indexing.get(inputs.w, value, key)


def series(inputs: Inputs, value: Value) -> Series:
    match value:
        case Cursor():
            return value.series
        case Record() | Known(object=dict()):
            return _keys(inputs, value)
        case Known(object=tuple(items)) if type(value.object).__iter__ is tuple.__iter__:
            value = Items(tuple(map(inputs.lift, items)))  # a named tuple
    return arrays.series(inputs.w, value)


def unpack(inputs: Inputs, value: Value, count: int | None = None) -> tuple[Value, ...]:
    source = series(inputs, lists.contents(inputs.w, value))
    if count is None or source.length.constant:
        if count not in (None, fixed(source.length)):
            raise Unsupported(f"{fixed(source.length)} values are unpacked into {count} names")
        count = fixed(source.length)
    arrays.same_length(inputs.w, source.length, literal(count))
    return tuple(source.item(literal(i)) for i in range(count))


def _text(value: Value) -> bool:
    return isinstance(value, Known) and (value == NONE or type(value.object) is str)


def operate(w: Writer, symbol: str, a: Value, b: Value) -> Value:
    a, b = lists.contents(w, a), lists.contents(w, b)
    if symbol in ("==", "!=") and _text(a) and _text(b):
        return literal(scalars.OPERATORS[symbol](a.object, b.object))
    if symbol == "+" and isinstance(a, Items) and isinstance(b, Items) and a.kind is b.kind:
        return Items(a.items + b.items, a.kind)
    return arrays.operate(w, symbol, a, b)


def contains(inputs: Inputs, key: Value, container: Value) -> bool:
    members = unpack(inputs, container)
    if not all(map(_text, (key, *members))):
        raise Unsupported("`in` is compiled for strings only")
    return key.object in [member.object for member in members]


def unary(w: Writer, symbol: str, value: Value) -> Value:
    if symbol == "~" and isinstance(value, Array) and value.dtype == BOOL:
        return arrays.operate(w, "^", value, literal(True))
    signed = functools.partial(scalars.signed, w, symbol + "{0}")
    if symbol != "~" and isinstance(value, Scalar) and not value.boxed:
        return signed(value)
    if symbol != "~" and isinstance(value, Scalar | Array):
        return arrays.elementwise(w, signed, value)
    raise Unsupported(f"{symbol} on {describe(value)} is not compiled")


# Dictionaries


def record(w: Writer, pairs: Iterable[tuple[Value, ...]]) -> Record:
    return Record({fixed(key): value for key, value in pairs}, w.forks)


def fields(inputs: Inputs, value: Value) -> dict[Any, Value]:
    if isinstance(value, Record):
        return dict(value.fields)
    if not (isinstance(value, Known) and type(value.object) is dict):
        raise Unsupported(f"{describe(value)} is not a plain dict")
    return inputs.entries(value.object)


def _view(inputs: Inputs, source: Value, items: Iterable[Value]) -> Series:
    if isinstance(source, Record):
        source.was_shared = True
    return builtin_calls.iterator(inputs.w, Items(tuple(items)))


def _keys(inputs: Inputs, source: Value, /) -> Series:
    return _view(inputs, source, map(constant, fields(inputs, source)))


def _values(inputs: Inputs, source: Value, /) -> Series:
    return _view(inputs, source, fields(inputs, source).values())


def _items(inputs: Inputs, source: Value, /) -> Series:
    pairs = fields(inputs, source).items()
    return _view(inputs, source, (Items((constant(key), value)) for key, value in pairs))


def _get(inputs: Inputs, source: Value, key: Value, default: Value = NONE, /) -> Value:
    return fields(inputs, source).get(fixed(key), default)


def _dict(inputs: Inputs, source: Value = NONE, /, **more: Value) -> Record:
    require_reusable(more.values())
    if isinstance(source, Known | Record):
        return Record(({} if source == NONE else fields(inputs, source)) | more, inputs.w.forks)
    pairs = [unpack(inputs, pair, 2) for pair in unpack(inputs, source)]
    return Record(record(inputs.w, pairs).fields | more, inputs.w.forks)


def _update(inputs: Inputs, target: Value, source: Value = NONE, /, **more: Value) -> Value:
    for key, value in _dict(inputs, source, **more).fields.items():
        indexing.assign(inputs.w, target, constant(key), value)
    return NONE


def _itself(inputs: Inputs, value: Value, /) -> Value:
    return value


def _append(inputs: Inputs, target: Growing, value: Value, /) -> Value:
    return lists.append(inputs.w, target, value)


def leave_context(inputs: Inputs, *exception: Value) -> Value:
    return NONE


_DICT_METHODS: dict[str, Any] = {
    "keys": _keys,
    "values": _values,
    "items": _items,
    "get": _get,
    "copy": _dict,
    "update": _update,
}


def rule_for(thing: Any) -> Any:
    """The rule for a call that may read from outside. It takes the inputs first."""
    rules = _append, _itself, leave_context, *_DICT_METHODS.values()
    return _dict if thing is dict else next((rule for rule in rules if rule is thing), None)
