"""Records: nested mappings of plain values under a kind and a version, with checksums."""

import os
import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ensemblemcmc.storage import values
from ensemblemcmc.storage.errors import FormatError, check_version, damaged, reporting_damage
from ensemblemcmc.storage.file import SafeFile
from ensemblemcmc.storage.hdf import create_growing, member, set_attribute, write_rows
from ensemblemcmc.storage.interrupts import deferring_signals

if TYPE_CHECKING:
    import h5py

KIND_ATTRIBUTE = "ensemblemcmc_kind"
_KIND_VERSION_ATTRIBUTE = "ensemblemcmc_kind_version"
_VERSION_ATTRIBUTE = "ensemblemcmc_version"
_VERSION = 1
_CHECKSUM_ATTRIBUTE = "crc32"
# From this HDF5 format on, the file's own structure carries checksums too.
_HDF5_FORMAT = ("v110", "v110")


class RecordFile:
    """A file that holds one record of a given kind, and arrays that grow beside it.

    A record maps names to arrays, numbers, strings, None, or lists, tuples and mappings of
    them. A file of another kind or a newer version is neither loaded nor overwritten.
    """

    def __init__(self, path: str | os.PathLike[str], kind: str, version: int = 1) -> None:
        self.file = SafeFile(path)
        self.kind = kind
        self.version = version

    @deferring_signals()
    def save(self, record: Mapping[str, Any], rows: Mapping[str, np.ndarray] | None = None) -> None:
        """Replace the whole file. `rows` are the first rows of the growing arrays."""
        with self.file.claim():
            if self.file.exists():
                self.stored_version()
            with self.file.write(replace=True, reuse_space=True, libver=_HDF5_FORMAT) as file:
                self._write(file, record, rows or {})

    @deferring_signals()
    def append(self, record: Mapping[str, Any], rows: Mapping[str, np.ndarray]) -> None:
        """In one commit, replace the record and add `rows` to the growing arrays of their names.

        The cost does not depend on how long those are. A missing file or array is created.
        """
        with self.file.claim():
            if not self.file.exists():
                self.save(record, rows)
                return
            with self.file.write(libver=_HDF5_FORMAT) as file, reporting_damage(self.file.path):
                self._check(file)
                self._write(file, record, rows)

    @deferring_signals()
    def load(self) -> dict[str, Any]:
        with self.file.read() as file, reporting_damage(self.file.path):
            self._check(file)
            return _read_record(file)

    @deferring_signals()
    def load_with_rows(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The record and the growing arrays, from one commit."""
        with self.file.read() as file, reporting_damage(self.file.path):
            self._check(file)
            rows = member(file, "rows")
            return _read_record(file), {name: _read_checked(rows, name) for name in rows}

    @deferring_signals()
    def stored_version(self) -> int:
        """The version that the file was written with, which may be older than `version`."""
        with self.file.read() as file, reporting_damage(self.file.path):
            return self._check(file)

    def _check(self, file: "h5py.File") -> int:
        path = self.file.path
        kind = file.attrs[KIND_ATTRIBUTE] if KIND_ATTRIBUTE in file.attrs else None  # noqa: SIM401
        if not isinstance(kind, bytes) or kind != self.kind.encode():
            found = repr(kind.decode(errors="replace")) if isinstance(kind, bytes) else "other data"
            raise FormatError(
                f"{path} holds {found}, not {self.kind!r}. It was left as it is; use another path."
            )
        check_version(path, file.attrs[_VERSION_ATTRIBUTE], _VERSION)
        version = int(file.attrs[_KIND_VERSION_ATTRIBUTE])
        check_version(path, version, self.version)
        return version

    def _write(
        self, file: "h5py.File", record: Mapping[str, Any], rows: Mapping[str, np.ndarray]
    ) -> None:
        if KIND_ATTRIBUTE not in file.attrs:
            file.attrs[KIND_ATTRIBUTE] = np.bytes_(self.kind.encode())
            file.attrs[_VERSION_ATTRIBUTE] = _VERSION
            file.create_group("arrays")
            file.create_group("rows")
        set_attribute(file, _KIND_VERSION_ATTRIBUTE, self.version)
        _write_record(file, record)
        for name, block in rows.items():
            _append_checked(member(file, "rows"), name, values.plain_array(block))


def _write_record(file: "h5py.File", record: Mapping[str, Any]) -> None:
    group = member(file, "arrays")
    arrays: dict[str, np.ndarray] = {}

    def put(array: np.ndarray) -> str:
        name = str(len(arrays))
        # HDF5 has no type for times; the record's text keeps the true one.
        arrays[name] = array.view(np.int64) if array.dtype.kind in "mM" else array
        return name

    text = values.dumps(record, put).encode()
    # Padded to a power of two, it can nearly always be overwritten in place.
    _overwrite(file, "record", np.frombuffer(text.ljust(1 << len(text).bit_length()), np.uint8))
    for name in group.keys() - arrays.keys():
        del group[name]
    for name, array in arrays.items():
        _overwrite(group, name, array)


def _read_record(file: "h5py.File") -> dict[str, Any]:
    group = member(file, "arrays")
    text = _read_checked(file, "record").tobytes()
    return values.loads(text, lambda name, dtype: _read_checked(group, name).view(dtype))


def _overwrite(group: "h5py.Group", name: str, array: np.ndarray) -> None:
    dataset = member(group, name) if name in group else None
    if dataset is None or (dataset.shape, dataset.dtype) != (array.shape, array.dtype):
        group.pop(name, None)
        dataset = group.create_dataset(name, array.shape, array.dtype)
    array = np.asarray(array, order="C")
    if array.size:
        dataset[...] = array
    set_attribute(dataset, _CHECKSUM_ATTRIBUTE, _checksum(array))


def _append_checked(group: "h5py.Group", name: str, rows: np.ndarray) -> None:
    if rows.ndim == 0 or rows.dtype.kind not in "biufc" or "/" in name or name in ("", "."):
        raise ValueError(
            f"The rows for {name!r} must be an array of numbers, named without a slash."
        )
    if name not in group:
        create_growing(group, name, rows.shape[1:], rows.dtype).attrs[_CHECKSUM_ATTRIBUTE] = 0
    dataset = member(group, name)
    if rows.shape[1:] != dataset.shape[1:] or not np.can_cast(rows.dtype, dataset.dtype):
        raise ValueError(
            f"{name!r} has {dataset.dtype} rows of shape {dataset.shape[1:]}, which cannot hold "
            f"{rows.dtype} rows of shape {rows.shape[1:]}."
        )
    rows = np.ascontiguousarray(rows, dataset.dtype)
    write_rows(dataset.id, len(dataset), rows)
    so_far = int(dataset.attrs[_CHECKSUM_ATTRIBUTE])
    set_attribute(dataset, _CHECKSUM_ATTRIBUTE, _checksum(rows, so_far))


def _read_checked(group: "h5py.Group", name: str) -> np.ndarray:
    dataset = member(group, name)
    array = dataset[...]
    if array.dtype.hasobject or _checksum(array) != dataset.attrs[_CHECKSUM_ATTRIBUTE]:
        raise damaged(group.file.filename, f"the checksum of {dataset.name} is wrong")
    return array


def _checksum(array: np.ndarray, so_far: int = 0) -> int:
    if array.dtype.names:
        # Field by field, because the padding between fields is not preserved.
        for name in array.dtype.names:
            so_far = _checksum(array[name], so_far)
        return so_far
    return zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data, so_far)
