"""Plain Python and NumPy values as JSON. Unlike a pickle, decoding runs no code."""

import base64
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr


def _to_base64(content: Any) -> str:
    return base64.b64encode(content.tobytes()).decode()


def _from_base64(text: str, dtype: np.dtype) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), dtype).copy()


def dumps(value: Any, put: Callable[[np.ndarray], Any] = _to_base64) -> str:
    """`value` as JSON. `put` stores an array of numbers and returns what stands in for it."""

    def encode(item: Any) -> Any:
        if isinstance(item, np.ndarray | np.generic):
            array = plain_array(item)
            content = encode(array.ravel().tolist()) if is_textual(array.dtype) else put(array)
            tag = "array" if isinstance(item, np.ndarray) else "scalar"
            return {tag: [encode(describe(array.dtype)), array.shape, content]}
        if item is None or isinstance(item, int | float | str):
            return item
        if isinstance(item, list):
            return [encode(element) for element in item]
        if isinstance(item, tuple):
            return {"tuple": [encode(element) for element in item]}
        if isinstance(item, Mapping):
            return {"dict": [[encode(key), encode(element)] for key, element in item.items()]}
        if isinstance(item, complex):
            return {"complex": [item.real, item.imag]}
        if isinstance(item, bytes):
            return {"bytes": item.hex()}
        raise TypeError(
            f"Cannot store an object of type {type(item).__name__}, as files hold no pickles. "
            "Convert it to numbers, strings, arrays or None, or lists, tuples and dicts of them."
        )

    return json.dumps(encode(value), separators=(",", ":"))


def loads(text: str | bytes, get: Callable[[Any, np.dtype], np.ndarray] = _from_base64) -> Any:
    """The inverse of `dumps`, given the inverse of its `put`."""

    def decode(tagged: dict[str, Any]) -> Any:
        match next(iter(tagged.items())):
            case ("array" | "scalar") as tag, [description, shape, content]:
                dtype = descr_to_dtype(description)
                flat = from_items(content, dtype) if is_textual(dtype) else get(content, dtype)
                return flat.reshape(shape) if tag == "array" else flat.reshape(())[()]
            case "tuple", items:
                return tuple(items)
            case "dict", pairs:
                return dict(pairs)
            case "complex", [real, imaginary]:
                return complex(real, imaginary)
            case "bytes", digits:
                return bytes.fromhex(digits)
        raise ValueError(f"unknown kind of value {list(tagged)}")

    return json.loads(text, object_hook=decode)


def plain_array(item: Any) -> np.ndarray:
    """`item` as an array, unless that would drop something, such as a mask or a unit."""
    if isinstance(item, np.ndarray) and type(item) not in (np.ndarray, np.memmap, np.recarray):
        raise TypeError(
            f"Cannot store a {type(item).__name__}, as only its numbers would be kept. "
            "Convert it with numpy.asarray, and store any mask or unit separately."
        )
    return np.asarray(item)


def describe(dtype: np.dtype) -> Any:
    """A description that `numpy.lib.format.descr_to_dtype` reads."""
    if dtype.kind == "T":
        return "|O"
    return dtype_to_descr(np.lib.format.drop_metadata(dtype))


def is_textual(dtype: np.dtype) -> bool:
    """Whether any part of `dtype` is Unicode or Python objects, which HDF5 has no type for."""
    if dtype.base.names:
        return any(is_textual(dtype.base[name]) for name in dtype.base.names)
    return dtype.base.kind in "OUT"


def from_items(items: list[Any], dtype: np.dtype) -> np.ndarray:
    """A flat array of `items`, which are not unpacked even if they are sequences."""
    array = np.empty(len(items), dtype)
    for index, item in enumerate(items):
        array[index] = item
    return array
