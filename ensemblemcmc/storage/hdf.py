"""Operations on open HDF5 groups that chains and records share.

Those of every commit use h5py's low-level interface, which is several times as fast.
"""

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from ensemblemcmc.storage.errors import damaged

if TYPE_CHECKING:
    import h5py

# A commit journals the chunk that it continues, which favours small chunks; each chunk costs a
# call from HDF5 into Python, which favours large ones.
_CHUNK_BYTES = 64 << 10
_BLOCK_BYTES = 1 << 20


def member(group: "h5py.Group", path: str) -> Any:
    """`group[path]`, provided that it is stored in this file and not reached by a link."""
    import h5py

    node = member_id(group, path)
    if isinstance(node, h5py.h5d.DatasetID):
        return h5py.Dataset(node)
    return h5py.Group(node) if isinstance(node, h5py.h5g.GroupID) else h5py.Datatype(node)


def member_id(group: "h5py.Group", path: str) -> Any:
    """The low-level form of `member`."""
    import h5py

    node = group.id
    for name in filter(None, path.encode().split(b"/")):
        if not (isinstance(node, h5py.h5g.GroupID) and node.links.exists(name)):
            raise damaged(group.file.filename, f"{path!r} is missing")
        if node.links.get_info(name).type != h5py.h5l.TYPE_HARD:
            raise damaged(group.file.filename, f"{path!r} is a link, and links are not followed")
        node = h5py.h5o.open(node, name)
    if isinstance(node, h5py.h5d.DatasetID):
        layout = node.get_create_plist()
        if layout.get_layout() == h5py.h5d.VIRTUAL or layout.get_external_count():
            raise damaged(group.file.filename, f"{path!r} keeps its data in another file")
    return node


def create_growing(
    group: "h5py.Group", name: str, row_shape: tuple[int, ...], dtype: DTypeLike, **filters: Any
) -> "h5py.Dataset":
    """A dataset of no rows, in chunks of whole rows."""
    chunk_row = tuple(max(1, length) for length in row_shape)
    rows = max(1, _CHUNK_BYTES // (math.prod(chunk_row) * np.dtype(dtype).itemsize))
    return group.create_dataset(
        name,
        shape=(0, *row_shape),
        maxshape=(None, *chunk_row),
        chunks=(rows, *chunk_row),
        dtype=dtype,
        **filters,
    )


def write_rows(dataset: "h5py.h5d.DatasetID", start: int, rows: np.ndarray) -> None:
    """Store `rows` from row `start` on, extending the dataset if need be."""
    import h5py

    place = dataset.get_space()
    (length, *row_shape), stop = place.shape, start + len(rows)
    if stop > length:
        dataset.set_extent((stop, *row_shape))
        place = dataset.get_space()
    if not rows.size:
        return
    if rows.dtype.kind != "f" or list(rows.shape[1:]) != row_shape:  # h5py knows how to convert
        h5py.Dataset(dataset)[start:stop] = rows
        return
    place.select_hyperslab((start, *[0] * len(row_shape)), rows.shape)
    source = h5py.h5s.create_simple(rows.shape)
    dataset.write(source, place, np.ascontiguousarray(rows), _hdf_type(rows.dtype))


def add_to(dataset: "h5py.h5d.DatasetID", increments: np.ndarray) -> None:
    """`dataset[...] += increments`, for increments of the same shape."""
    import h5py

    totals, whole = np.empty(dataset.shape), h5py.h5s.ALL
    dataset.read(whole, whole, totals, h5py.h5t.NATIVE_DOUBLE)
    totals += increments
    dataset.write(whole, whole, totals, h5py.h5t.NATIVE_DOUBLE)


def read_slice(dataset: "h5py.Dataset", rows: slice) -> np.ndarray:
    """`dataset[rows]`. Skipping rows within a chunk is slow in HDF5, so NumPy does that."""
    wanted = range(len(dataset))[rows]
    if not (wanted and dataset.chunks and 1 < wanted.step < dataset.chunks[0]):
        return dataset[rows]
    result = np.empty((len(wanted), *dataset.shape[1:]), dataset.dtype)
    count = max(dataset.chunks[0], _BLOCK_BYTES // max(1, result[:1].nbytes)) // wanted.step + 1
    for start in range(0, len(wanted), count):
        block = wanted[start : start + count]
        result[start : start + count] = dataset[block[0] : block[-1] + 1][:: wanted.step]
    return result


def has_attribute(node: "h5py.HLObject", name: str) -> bool:
    import h5py

    return h5py.h5a.exists(node.id, name.encode())


def integer_attribute(node: "h5py.HLObject", name: str) -> int:
    import h5py

    value = np.empty((), np.int64)
    h5py.h5a.open(node.id, name.encode()).read(value, h5py.h5t.NATIVE_INT64)
    return int(value)


def set_attribute(node: "h5py.HLObject", name: str, value: Any) -> None:
    """Set an attribute, in place if possible: HDF5 does not reuse space freed in earlier opens."""
    if not (has_attribute(node, name) and _overwrite_attribute(node, name, value)):
        node.attrs[name] = value


def _overwrite_attribute(node: "h5py.HLObject", name: str, value: Any) -> bool:
    import h5py

    attribute, new = h5py.h5a.open(node.id, name.encode()), np.asarray(value, order="C")
    kind = attribute.get_type()
    if attribute.shape != new.shape:
        return False
    if new.dtype.kind in "biuf":
        if fits := kind == _hdf_type(new.dtype):
            attribute.write(new, kind)
        return fits
    if isinstance(value, str) and kind.get_class() == h5py.h5t.STRING and kind.is_variable_str():
        attribute.read(old := np.empty((), object), h5py.h5t.PYTHON_OBJECT)
        return old.item() == value.encode()  # a string cannot be changed in place
    return False


@functools.cache
def _hdf_type(dtype: np.dtype) -> "h5py.h5t.TypeID":
    import h5py

    return h5py.h5t.py_create(dtype)
