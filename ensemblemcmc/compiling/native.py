"""Python values in memory as compiled code reads them."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
import numpy as np
from numba import types
from numba.experimental import structref
from numba.extending import intrinsic
from numba.np.numpy_support import as_dtype

#: Returns the address of a copy, and that copy's owner. The caller keeps the value alive too.
Packer: TypeAlias = Callable[[Any], tuple[int, object]]


def kind_of(value: Any) -> object:
    """Equal only for values of one Numba type, and far quicker to find than that type."""
    cls = type(value)
    if cls is np.ndarray:
        return value.dtype, value.ndim, value.flags.num
    if isinstance(value, tuple):
        return cls, *map(kind_of, value)
    if cls in (float, bool) or (cls is int and value.bit_length() < 64):
        return cls
    return numba.typeof(value)


@functools.cache
def packer(numba_type: Any) -> Packer:
    """For values of this type. Arrays, numbers and tuples of them need no compilation."""
    if _is_plain(numba_type):
        return functools.partial(_pack, _layout(numba_type))
    box_type = _BoxType([("content", numba_type)])
    new_box = _new_box.compile((types.TypeRef(box_type), numba_type))

    def pack(value: Any) -> tuple[int, object]:
        box = new_box(box_type, value)
        return box._meminfo.data, box

    return pack


@intrinsic
def unpack(_: Any, pointer: Any) -> Any:
    """In compiled code, the value at the address that its packer returned."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if _is_plain(pointer.dtype):
            return context.unpack_value(builder, pointer.dtype, arguments[0])
        # A box holds a value as functions pass it: a record, for one, by its address.
        value_type = context.get_value_type(pointer.dtype)
        return builder.load(builder.bitcast(arguments[0], value_type.as_pointer()))

    return pointer.dtype(pointer), emit


def _is_plain(numba_type: Any) -> bool:
    if isinstance(numba_type, types.BaseTuple):
        return all(map(_is_plain, numba_type))
    return type(numba_type) is types.Array or isinstance(numba_type, types.Number | types.Boolean)


def _layout(numba_type: Any) -> np.dtype:
    """A tuple is a C struct."""
    if isinstance(numba_type, types.BaseTuple):
        return np.dtype([("", _layout(item)) for item in numba_type], align=True)
    if isinstance(numba_type, types.Array):
        return np.dtype([("", np.intp)] * (5 + 2 * numba_type.ndim), align=True)
    return as_dtype(numba_type)


def _pack(layout: np.dtype, value: Any) -> tuple[int, object]:
    packed = np.array(_fields(value), layout)
    return packed.ctypes.data, packed


def _fields(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        uncounted, parent, data = 0, id(value), value.ctypes.data
        return uncounted, parent, value.size, value.itemsize, data, *value.shape, *value.strides
    return tuple(map(_fields, value)) if isinstance(value, tuple) else value


@structref.register
class _BoxType(types.StructRef):
    """A heap cell that owns one value, of any type that Numba can take from Python."""


class _Box(structref.StructRefProxy):
    pass


structref.define_boxing(_BoxType, _Box)


@numba.njit(no_cfunc_wrapper=True)
def _new_box(box_type: Any, content: Any) -> Any:
    box = structref.new(box_type)
    box.content = content
    return box
