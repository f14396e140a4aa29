"""Operations on open HDF5 groups that chains and records share."""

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

    node = group
    for name in filter(None, path.split("/")):
        link = node.get(name, getlink=True) if isinstance(node, h5py.Group) else None
        if not isinstance(link, h5py.HardLink):
            problem = "is missing" if link is None else "is a link, and links are not followed"
            raise damaged(group.file.filename, f"{path!r} {problem}")
        node = node[name]
    if isinstance(node, h5py.Dataset) and (node.is_virtual or node.external):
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


def write_rows(dataset: "h5py.Dataset", start: int, rows: np.ndarray) -> None:
    """Store `rows` from row `start` on, extending the dataset if need be."""
    stop = start + len(rows)
    if stop > len(dataset):
        dataset.resize(stop, axis=0)
    if rows.size:
        dataset[start:stop] = rows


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


def set_attribute(node: "h5py.HLObject", name: str, value: Any) -> None:
    """Set an attribute, in place if possible: HDF5 does not reuse space freed in earlier opens."""
    if name in node.attrs:
        old, new = np.asarray(node.attrs[name]), np.asarray(value)
        if (old.shape, old.dtype) == (new.shape, new.dtype):
            if old.tobytes() != new.tobytes():
                node.attrs.modify(name, value)
            return
    node.attrs[name] = value
