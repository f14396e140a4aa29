"""Subscripts, read and written. Every index that the user supplies is checked."""

import functools

from ensemblemcmc.targets.autocompile import arrays, lists, scalars
from ensemblemcmc.targets.autocompile.scalars import offset
from ensemblemcmc.targets.autocompile.values import (
    BOOL,
    FLOAT,
    INT,
    NONE,
    ONE,
    ZERO,
    Array,
    Index,
    Items,
    Known,
    Record,
    Scalar,
    Series,
    Unsupported,
    Value,
    describe,
    fixed,
    literal,
)
from ensemblemcmc.targets.autocompile.writer import Writer, size

EVERYTHING = Items((NONE, NONE), slice)
GATHER_NS = 1.0


class EditsInPlace(Exception):
    """The function edits an array, so the translation must start again without fusing."""


def integer(value: Value) -> Scalar:
    if not isinstance(value, Scalar) or value.dtype != INT:
        raise Unsupported("an index or a length here is not always an integer")
    return value


def position(w: Writer, index: Value, length: Scalar) -> Scalar:
    i = integer(index)
    if i.constant and length.constant and -length.example <= i.example < length.example:
        return literal(i.example % length.example)
    w.require(f"(-{length.code} <= {i.code}) & ({i.code} < {length.code})")
    return w.let(f"{i.code} + {length.code} * ({i.code} < 0)", INT)


def _span(w: Writer, key: Items, length: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    """The first position, the step and the length of a slice."""
    start, stop, step = (*key.items, NONE)[:3]
    stride = 1 if step == NONE else fixed(integer(step))
    if (start, stop, stride) == (NONE, NONE, -1):
        return offset(w, length, "-", ONE), literal(-1), length
    if stride < 1:
        raise Unsupported("of the backward slices, only [::-1] is compiled")
    if (start, stop, stride) == (NONE, NONE, 1):
        return ZERO, ONE, length

    def clamp(end: Value) -> Scalar:
        negative = scalars.binary(w, "<", integer(end), ZERO)
        end = scalars.select(w, negative, offset(w, length, "+", end), end)
        return scalars.choose(w, "<", scalars.choose(w, ">", end, ZERO), length)

    first, last = ZERO if start == NONE else clamp(start), length if stop == NONE else clamp(stop)
    return first, literal(stride), count(w, first, last, stride)


def count(w: Writer, start: Scalar, stop: Scalar, step: int) -> Scalar:
    """The length of a range."""
    distance = offset(w, stop, "-", start) if step > 0 else offset(w, start, "-", stop)
    steps = offset(w, offset(w, distance, "+", literal(abs(step) - 1)), "//", literal(abs(step)))
    return scalars.choose(w, ">", steps, ZERO)


def selected(w: Writer, mask: Array) -> Array:
    """The positions at which a mask is true."""
    found = arrays.allocate(w, mask.shape, INT)
    total = w.let("0", INT, mask.shape[0].example)
    with w.loop(found.shape) as index:
        arrays.put(w, found.at((total,)), index[0])
        w.emit(f"{total.code} += {mask.at(index).code}")
    return arrays.view(found, (total,), lambda index: index)


def _positions(w: Writer, key: Value, length: Scalar) -> Array:
    chosen = arrays.numeric(w, key)
    if len(arrays.shape_of(chosen)) != 1:
        raise Unsupported("only 1-D masks and index arrays are compiled")
    w.charge(python=size(chosen.shape) * GATHER_NS)
    if chosen.dtype == BOOL:
        arrays.same_length(w, length, chosen.shape[0])
        return selected(w, chosen)
    return arrays.derive(w, chosen.shape, lambda i: position(w, chosen.at(i), length), now=True)


def _parts(key: Value) -> list[Value]:
    return list(key.items) if isinstance(key, Items) and key.kind is tuple else [key]


def _keys(array: Array, key: Value) -> list[Value]:
    """One key per axis, and `None` for each new axis."""
    keys = _parts(key)
    if Known(...) not in keys:
        keys.append(Known(...))
    missing = len(array.shape) - sum(k != NONE for k in keys) + 1
    if missing < 0:
        raise Unsupported("too many indices for the array")
    gap = keys.index(Known(...))
    return keys[:gap] + [EVERYTHING] * missing + keys[gap + 1 :]


def _locate(w: Writer, array: Array, key: Value) -> tuple[Array, bool]:
    """The elements that a key names, and whether NumPy would copy them."""
    shape: list[Scalar] = []
    axes: list[Value] = []  # for each axis of `array`, its position given an index of the result
    gathers = integers = 0
    for part in _keys(array, key):
        if part == NONE:
            shape.append(ONE)
            continue
        length, axis = array.shape[len(axes)], len(shape)
        if isinstance(part, Scalar):
            integers += 1
            place = position(w, part, length)
            axes.append(lambda _, place=place: place)
        elif isinstance(part, Items) and part.kind is slice:
            first, step, length = _span(w, part, length)
            shape.append(length)
            axes.append(
                lambda i, k=axis, a=first, s=step: offset(w, offset(w, i[k], "*", s), "+", a)
            )
        else:
            chosen = _positions(w, part, length)
            if gathers:  # index arrays run together
                shape[-1] = arrays.same_length(w, shape[-1], chosen.shape[0])
            else:
                shape.append(chosen.shape[0])
            gathers += 1
            axes.append(lambda i, k=axis - (gathers > 1), chosen=chosen: chosen.at((i[k],)))
    if gathers and gathers + integers > 1 and len(shape) > 1:
        raise Unsupported("this mix of index arrays is not compiled")

    def source(index: Index) -> Index:
        return tuple(axis(index) for axis in axes)

    w.charge(python=100 if shape else 40)
    return arrays.view(array, tuple(shape), source), bool(gathers)


def get(w: Writer, value: Value, key: Value) -> Value:
    is_slice = isinstance(key, Items) and key.kind is slice
    key = lists.contents(w, key)
    match value := lists.contents(w, value):
        case Array():
            part, copies = _locate(w, value, key)
            if not part.shape and not isinstance(key, Scalar) and Known(...) in _parts(key):
                raise Unsupported("a 0-d view is not compiled")
            return arrays.derive(w, part.shape, part.at) if copies or not part.shape else part
        case Record() if fixed(key) in value.fields:
            return value.fields[fixed(key)]
        case Items() if is_slice:
            return Items(value.items[slice(*map(fixed, key.items))], value.kind)
        case Items(items=items) if integer(key).constant:
            if -len(items) <= key.example < len(items):
                return items[key.example]
        case Items(items=items) if all(isinstance(item, Scalar) for item in items):
            dtype = functools.reduce(scalars.either, (item.dtype for item in items))
            boxed = any(item.boxed for item in items)
            chosen = scalars.pick(w, items, position(w, key, literal(len(items))), dtype)
            return chosen._replace(boxed=boxed)
        case Series(once=False) if not is_slice:
            return value.item(position(w, key, value.length))
    raise Unsupported(f"this subscript of {describe(value)} is not compiled")


def assign(w: Writer, array: Value, key: Value, value: Value) -> None:
    if isinstance(array, Record) and array.forks == w.forks and not array.was_shared:
        array.fields[fixed(key)] = value
        return
    if not isinstance(array, Array):
        raise Unsupported(f"editing {describe(array)} is not compiled")
    if not w.eager:
        raise EditsInPlace
    if not array.editable:
        raise Unsupported("editing data in place is a side effect")
    value = arrays.numeric(w, value)
    if array.dtype != FLOAT and (value.dtype > array.dtype or array.dtype > INT):
        raise Unsupported("storing into an array that may hold integers would truncate")
    if isinstance(value, Array) and not (array.name and value.name and key == EVERYTHING):
        value = arrays.copy(w, value)  # it may overlap its destination
    target, _ = _locate(w, array, key)
    shape = arrays.shape_of(value)
    if len(shape) > len(target.shape):
        raise Unsupported("the value has more axes than its destination")
    for have, need in zip(reversed(shape), reversed(target.shape), strict=False):
        if have != ONE:
            arrays.same_length(w, have, need)
    with w.loop(target.shape) as index:
        arrays.put(w, target.at(index), arrays.element(value, index))


def update(w: Writer, symbol: str, target: Value, value: Value) -> Value:
    """An operator such as `+=`."""
    if isinstance(target, Scalar) and not target.boxed:
        return arrays.operate(w, symbol, target, value)
    if not isinstance(target, Array) or symbol == "@":
        raise Unsupported(f"{symbol}= on a list or a 0-d array is not compiled")
    assign(w, target, EVERYTHING, arrays.operate(w, symbol, target, value))
    return target
