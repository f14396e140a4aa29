"""The `blobs` dataset of a run: one element per row and walker, of any inner shape.

Numbers and strings are stored as HDF5 types. Ragged or mixed blobs are stored as JSON text.
"""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.lib.format import descr_to_dtype

from ensemblemcmc.storage import values
from ensemblemcmc.storage.hdf import create_growing, member, read_slice, write_rows

if TYPE_CHECKING:
    import h5py

_NAME = "blobs"
_PROMOTED_NAME = "ensemblemcmc_promoted_blobs"
_JSON_ATTRIBUTE = "ensemblemcmc_json"
_COPY_BYTES = 16 << 20


class _Layout(NamedTuple):
    dtype: np.dtype
    shape: tuple[int, ...]
    as_json: bool

    def can_enclose(self, other: "_Layout") -> bool:
        """Whether these blobs are ragged, and `other`'s only happen to be of equal lengths."""
        is_ragged = self.as_json and self.dtype.kind == "O"
        return is_ragged and other.shape[: len(self.shape)] == self.shape


def prepare(group: "h5py.Group", blobs: np.ndarray) -> "h5py.Dataset":
    """Create or widen the dataset so that it can hold `blobs`, shaped (rows, walkers, ...)."""
    wanted = _layout_for(blobs)
    if _NAME not in group:
        return _create(group, _NAME, wanted)
    dataset = member(group, _NAME)
    stored = _layout_of(dataset)
    common = _common_layout(stored, wanted)
    return dataset if common == stored else _promote(group, dataset, common)


def write(dataset: "h5py.Dataset", start: int, blobs: np.ndarray) -> None:
    """Store rows in a dataset that was prepared for them."""
    layout = _layout_of(dataset)
    outer, inner = blobs.shape[: 2 + len(layout.shape)], blobs.shape[2 + len(layout.shape) :]
    if inner:
        arrays = list(blobs.reshape(math.prod(outer), *inner))
        blobs = values.from_items(arrays, layout.dtype).reshape(outer)
    blobs = blobs.astype(layout.dtype, copy=False)
    if layout.as_json:
        cells = blobs.reshape(math.prod(blobs.shape[:2]), math.prod(layout.shape))
        texts = [values.dumps(cell.tolist()) for cell in cells]
        blobs = np.array(texts, dtype=object).reshape(blobs.shape[:2])
    write_rows(dataset.id, start, blobs)


def read(dataset: "h5py.Dataset", rows: slice) -> np.ndarray:
    """Rows of blobs. Strings come back as an object array of str."""
    layout = _layout_of(dataset)
    stored = read_slice(dataset, rows)
    if layout.as_json:
        items = [item for text in stored.flat for item in values.loads(text)]
        return values.from_items(items, layout.dtype).reshape(stored.shape + layout.shape)
    if _holds_strings(layout.dtype):
        return np.array([text.decode() for text in stored.flat], object).reshape(stored.shape)
    return stored


def _layout_for(blobs: np.ndarray) -> _Layout:
    import h5py

    dtype, shape = blobs.dtype, blobs.shape[2:]
    if dtype.kind in "OUT" and all(map(_is_plain_text, blobs.flat)):
        return _Layout(h5py.string_dtype(), shape, as_json=False)
    if h5py.check_vlen_dtype(dtype) not in (None, str, bytes):
        return _Layout(dtype, shape, as_json=False)
    if dtype.kind in "OUT":
        return _Layout(np.dtype(object), shape, as_json=True)
    return _Layout(dtype, shape, as_json=values.is_textual(dtype) or 0 in shape)


def _layout_of(dataset: "h5py.Dataset") -> _Layout:
    if _JSON_ATTRIBUTE in dataset.attrs:
        description, shape = values.loads(dataset.attrs[_JSON_ATTRIBUTE])
        return _Layout(descr_to_dtype(description), shape, as_json=True)
    return _Layout(dataset.dtype.base, dataset.dtype.shape, as_json=False)


def _common_layout(stored: _Layout, new: _Layout) -> _Layout:
    first, second = stored.dtype, new.dtype
    if first.names != second.names:
        raise ValueError(
            f"The stored blobs have the fields {first.names}, but the new ones have "
            f"{second.names}. Use the same blobs_dtype, or start a new run."
        )
    if stored.shape != new.shape:
        for ragged, regular in ((stored, new), (new, stored)):
            if ragged.can_enclose(regular):
                return ragged
        raise ValueError(
            f"The stored blobs have shape {stored.shape}, but the new ones have shape "
            f"{new.shape}. Return blobs of one shape, or start a new run."
        )
    as_json = stored.as_json or new.as_json
    if first == second and _holds_strings(first) == _holds_strings(second):
        return _Layout(first, stored.shape, as_json)
    kinds = {first.kind, second.kind}
    if kinds <= set("biufc") or kinds in ({"S"}, {"V"}):
        return _Layout(np.promote_types(first, second), stored.shape, as_json)
    return _Layout(np.dtype(object), stored.shape, as_json=True)


def _create(group: "h5py.Group", name: str, layout: _Layout) -> "h5py.Dataset":
    import h5py

    chain = member(group, "chain")
    element: Any = (layout.dtype, layout.shape) if layout.shape else layout.dtype
    dataset = create_growing(
        group,
        name,
        chain.shape[1:2],
        h5py.string_dtype() if layout.as_json else np.dtype(element),
        compression=chain.compression,
        compression_opts=chain.compression_opts,
    )
    dataset.resize(len(chain), axis=0)
    if layout.as_json:
        dataset.attrs[_JSON_ATTRIBUTE] = values.dumps([values.describe(layout.dtype), layout.shape])
    return dataset


def _promote(group: "h5py.Group", old: "h5py.Dataset", layout: _Layout) -> "h5py.Dataset":
    new = _create(group, _PROMOTED_NAME, layout)
    count = int(group.attrs["iteration"])
    step = max(1, _COPY_BYTES // (new.shape[1] * new.dtype.itemsize))
    for start in range(0, count, step):
        write(new, start, read(old, slice(start, min(start + step, count))))
    for name in old.attrs.keys() - {_JSON_ATTRIBUTE}:
        new.attrs[name] = old.attrs[name]
    del group[_NAME]
    group.move(_PROMOTED_NAME, _NAME)
    return new


def _holds_strings(dtype: np.dtype) -> bool:
    import h5py

    return h5py.check_vlen_dtype(dtype) in (str, bytes)


def _is_plain_text(item: Any) -> bool:
    """Whether `item` is a string that HDF5 can hold: valid Unicode, with no null character."""
    return (
        isinstance(item, str)
        and "\0" not in item
        and item.encode(errors="replace").decode() == item
    )
