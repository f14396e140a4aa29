"""Lists built by appending.

While every append is sure to happen exactly once, the translator knows the items, and they may be
of any kind. After one in a branch or a loop, the list holds numbers in a buffer.
"""

from collections.abc import Iterable

from ensemblemcmc.targets.autocompile import scalars
from ensemblemcmc.targets.autocompile.values import (
    BOOL,
    FLOAT,
    INT,
    NONE,
    Growing,
    Items,
    Scalar,
    Series,
    Unsupported,
    Value,
)
from ensemblemcmc.targets.autocompile.writer import Writer


def new(w: Writer, items: Iterable[Value] = ()) -> Growing:
    result = Growing(w.forks, w.gap())
    for item in items:
        append(w, result, item)
    return result


def append(w: Writer, target: Growing, value: Value, /) -> Value:
    if target.was_shared or (isinstance(value, Series) and value.once):
        raise Unsupported("appending to a list that has been looped over is not compiled")
    if not target.buffer:
        if w.forks == target.forks:
            target.appends.append((value, w.gap()))
            return NONE
        _move_to_buffer(w, target)
    _store(w, target, value)
    return NONE


def _move_to_buffer(w: Writer, target: Growing) -> None:
    w.allocates = True
    with w.filling(target.start):
        target.buffer, target.length = w.let("np.empty(64)", FLOAT).code, w.let("0", INT).code
    for value, gap in target.appends:
        with w.filling(gap):
            _store(w, target, value)


def _store(w: Writer, target: Growing, value: Value) -> None:
    if not isinstance(value, Scalar) or value.boxed:
        raise Unsupported("a list filled in a long loop or a branch may hold numbers only")
    dtype = value.dtype if target.dtype is None else scalars.either(target.dtype, value.dtype)
    if dtype != target.dtype:
        w.revised.append(target.forks)
    target.dtype, target.size = dtype, w.repeats / max(target.start.repeats, 1)
    if value.dtype == INT:
        scalars.require_exact(w, value)
    buffer, length = target.buffer, target.length
    w.emit(f"if {length} == len({buffer}): {buffer} = doubled({buffer})")
    w.emit(f"{buffer}[{length}] = {scalars.cast(value, FLOAT)}")
    w.emit(f"{length} += 1")


def contents(w: Writer, value: Value) -> Value:
    """The items that a growing list has now. Any other value is itself."""
    if not isinstance(value, Growing):
        return value
    if value.dtype is None:
        return Items(tuple(item for item, _ in value.appends), list)
    dtype, template = value.dtype, {BOOL: "{} != 0", INT: "int({})"}.get(value.dtype, "{}")
    length = w.let(value.length, INT, round(value.size))
    return Series(length, lambda i: w.let(template.format(f"{value.buffer}[{i.code}]"), dtype))
