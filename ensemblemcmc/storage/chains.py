"""Chains in emcee's HDF5 layout.

The functions work on an open group and commit nothing. ChainStore gives each a transaction.
"""

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ensemblemcmc.storage import blobs as blob_dataset
from ensemblemcmc.storage.errors import (
    EmptyRunError,
    FormatError,
    MissingRunError,
    check_version,
    damaged,
    reporting_damage,
)
from ensemblemcmc.storage.file import SafeFile
from ensemblemcmc.storage.hdf import (
    add_to,
    create_growing,
    has_attribute,
    integer_attribute,
    member,
    member_id,
    read_slice,
    set_attribute,
    write_rows,
)
from ensemblemcmc.storage.interrupts import deferring_signals
from ensemblemcmc.storage.records import KIND_ATTRIBUTE

if TYPE_CHECKING:
    import h5py

_EMCEE_VERSION = "3.1.6"
_VERSION = 1
_VERSION_ATTRIBUTE = "ensemblemcmc_version"
_RANDOM_STATE_PREFIX = "random_state_"


class Rows(NamedTuple):
    """Consecutive steps: (steps, walkers, dim), (steps, walkers) and (steps, walkers, ...)."""

    chain: np.ndarray
    log_prob: np.ndarray
    blobs: np.ndarray | None = None


class Extent(NamedTuple):
    """What is quick to find out about a run."""

    nwalkers: int
    ndim: int
    iteration: int
    has_blobs: bool


class ChainInfo(NamedTuple):
    """Everything about a run but its rows."""

    nwalkers: int
    ndim: int
    iteration: int
    has_blobs: bool
    dtype: np.dtype
    accepted: np.ndarray
    random_state: list[Any] | None


def create_run(
    file: "h5py.File",
    name: str,
    nwalkers: int,
    ndim: int,
    *,
    dtype: DTypeLike = np.float64,
    compression: Any = None,
    compression_opts: Any = None,
) -> "h5py.Group":
    """Start an empty run in place of any earlier one. Other content is never deleted."""
    if has_run(file, name):
        del file[name]
    group = file.require_group(name)
    group.attrs.update(
        version=_EMCEE_VERSION, nwalkers=int(nwalkers), ndim=int(ndim), has_blobs=False, iteration=0
    )
    group.attrs[_VERSION_ATTRIBUTE] = _VERSION
    filters = {"compression": compression, "compression_opts": compression_opts}
    group.create_dataset("accepted", data=np.zeros(nwalkers), **filters)
    create_growing(group, "chain", (nwalkers, ndim), dtype, **filters)
    create_growing(group, "log_prob", (nwalkers,), dtype, **filters)
    return group


def has_run(file: "h5py.File", name: str) -> bool:
    """Whether `name` is a run. Raises FormatError if the name is taken by something else."""
    return _find_run(file, name) is not None


def open_run(file: "h5py.File", name: str) -> "h5py.Group":
    if (group := _find_run(file, name)) is None:
        raise MissingRunError(
            f"{file.filename} has no run named {name!r}. It holds: {list(file) or 'nothing'}."
        )
    return group


def reserve_rows(group: "h5py.Group", count: int, blobs: np.ndarray | None) -> None:
    """Size the datasets for `count` more rows, with blobs like one step's `blobs`.

    Only code that writes rows by itself needs this.
    """
    _prepare_blobs(group, None if blobs is None else np.asarray(blobs)[np.newaxis])
    for name in ("chain", "log_prob") if blobs is None else ("chain", "log_prob", "blobs"):
        member(group, name).resize(_iteration(group) + count, axis=0)


def append_rows(
    group: "h5py.Group", rows: Rows, accepted: np.ndarray, random_state: Sequence[Any] | None = None
) -> None:
    """Add rows, add `accepted` to the walkers' counts, and store the state after the last row."""
    start, count = _iteration(group), len(rows.chain)
    chain, log_prob = member_id(group, "chain"), member_id(group, "log_prob")
    length, nwalkers, ndim = chain.shape
    _require_rows(group, "chain", start, length)
    _require_rows(group, "log_prob", start, log_prob.shape[0])
    _check_shape("positions", rows.chain.shape, (count, nwalkers, ndim))
    _check_shape("log probabilities", rows.log_prob.shape, (count, nwalkers))
    _check_shape("acceptance counts", np.shape(accepted), (nwalkers,))
    if rows.blobs is not None:
        _check_shape("blobs", rows.blobs.shape[:2], (count, nwalkers))
    if count:
        dataset = _prepare_blobs(group, rows.blobs)
        if rows.blobs is not None:
            blob_dataset.write(dataset, start, rows.blobs)
    write_rows(chain, start, rows.chain)
    write_rows(log_prob, start, rows.log_prob)
    add_to(member_id(group, "accepted"), accepted)
    set_attribute(group, "iteration", start + count)
    _write_random_state(group, random_state or ())


def read_extent(group: "h5py.Group") -> Extent:
    *counts, has_blobs = (integer_attribute(group, name) for name in Extent._fields)
    return Extent._make([*counts, bool(has_blobs)])


def read_info(group: "h5py.Group") -> ChainInfo:
    with reporting_damage(group.file.filename, only_reads=True):
        names = sorted(name for name in group.attrs if name.startswith(_RANDOM_STATE_PREFIX))
        return ChainInfo(
            *read_extent(group),
            dtype=_rows_dataset(group, "chain").dtype,
            accepted=member(group, "accepted")[...],
            random_state=[group.attrs[name] for name in names] or None,
        )


def read_rows(group: "h5py.Group", name: str, rows: slice = slice(None)) -> np.ndarray | None:
    """A slice of the finished rows of a dataset; None for the blobs of a run without any."""
    iteration = _iteration(group)
    if iteration == 0:
        raise EmptyRunError(
            f"The run {group.name!r} in {group.file.filename} has no steps yet. Sample first."
        )
    if name == "blobs" and not group.attrs["has_blobs"]:
        return None
    if name not in group and name not in Rows._fields:
        raise ValueError(f"The run {group.name!r} has no {name!r}. It holds: {list(group)}.")
    rows = slice(*rows.indices(iteration))
    if rows.step < 0:
        raise ValueError(f"Rows are read forwards, so the step must be positive, not {rows.step}.")
    with reporting_damage(group.file.filename, only_reads=True):
        dataset = _rows_dataset(group, name)
        return blob_dataset.read(dataset, rows) if name == "blobs" else read_slice(dataset, rows)


def read_last(group: "h5py.Group") -> Rows:
    """The last step, without the leading axis."""
    fields: list[Any] = [read_rows(group, name, slice(-1, None)) for name in Rows._fields]
    chain, log_prob, blobs = fields
    return Rows(chain[0], log_prob[0], None if blobs is None else blobs[0])


class ChainStore:
    """One run in a crash-safe file. Each call is one commit, or reads one.

    Calls inside `with store.file.write():` share a commit, and `with store.file.claim():`
    keeps other writers out between commits.
    """

    def __init__(self, path: str | os.PathLike[str], name: str = "mcmc") -> None:
        self.file = SafeFile(path)
        self.name = name

    @deferring_signals()
    def exists(self) -> bool:
        """Whether the run was started. A locked or damaged file raises; it is never False."""
        if not self.file.exists():
            return False
        with self.file.read() as file, reporting_damage(self.file.path):
            return has_run(file, self.name)

    @deferring_signals()
    def reset(self, nwalkers: int, ndim: int, **layout: Any) -> None:
        """Start an empty run. `layout` is dtype, compression and compression_opts."""
        # A compressed chunk moves each time that a commit adds to it.
        compressed = layout.get("compression") is not None
        with (
            self.file.claim(),
            # Only a new file gives the old run's space back.
            self.file.write(replace=self._is_whole_file(), reuse_space=compressed) as file,
            reporting_damage(self.file.path),
        ):
            create_run(file, self.name, nwalkers, ndim, **layout)

    @deferring_signals()
    def append(
        self, rows: Rows, accepted: np.ndarray, random_state: Sequence[Any] | None = None
    ) -> None:
        """See `append_rows`. Ctrl-C is raised after the commit, so ask `info` what was stored."""
        with self.file.write() as file, reporting_damage(self.file.path):
            append_rows(open_run(file, self.name), rows, accepted, random_state)

    @deferring_signals()
    def info(self) -> ChainInfo:
        with self.reading() as group:
            return read_info(group)

    @deferring_signals()
    def read(self, name: str, rows: slice = slice(None)) -> np.ndarray | None:
        with self.reading() as group:
            return read_rows(group, name, rows)

    @deferring_signals()
    def last(self) -> tuple[Rows, ChainInfo]:
        """The last step and the state that goes with it."""
        with self.reading() as group:
            return read_last(group), read_info(group)

    @contextmanager
    def reading(self) -> Iterator["h5py.Group"]:
        """The run's group, for several reads of one commit."""
        with self.file.read() as file, reporting_damage(self.file.path):
            yield open_run(file, self.name)

    def _is_whole_file(self) -> bool:
        if self.file.in_transaction or not self.file.exists():
            return False
        with self.file.read() as file, reporting_damage(self.file.path):
            has_more = list(file) != [self.name] or file.attrs or file.userblock_size
            return not has_more and has_run(file, self.name)


def _find_run(file: "h5py.File", name: str) -> "h5py.Group | None":
    import h5py

    if has_attribute(file, KIND_ATTRIBUTE):
        raise FormatError(f"{file.filename} holds a saved record, not a chain. Use another path.")
    if name not in file:
        return None
    group = member(file, name)
    if isinstance(group, h5py.Group):
        if has_attribute(group, _VERSION_ATTRIBUTE):
            check_version(file.filename, integer_attribute(group, _VERSION_ATTRIBUTE), _VERSION)
        if all(has_attribute(group, attribute) for attribute in Extent._fields):
            return group
        if len(group) == 0:
            return None
    raise damaged(file.filename, f"{name!r} is not an emcee run")


def _iteration(group: "h5py.Group") -> int:
    return integer_attribute(group, "iteration")


def _rows_dataset(group: "h5py.Group", name: str) -> "h5py.Dataset":
    dataset = member(group, name)
    if name in Rows._fields:
        _require_rows(group, name, _iteration(group), len(dataset))
    return dataset


def _require_rows(group: "h5py.Group", name: str, counted: int, length: int) -> None:
    if not 0 <= counted <= length:
        raise damaged(group.file.filename, f"{name!r} does not have the rows that the run counts")


def _prepare_blobs(group: "h5py.Group", blobs: np.ndarray | None) -> "h5py.Dataset | None":
    has_blobs = bool(integer_attribute(group, "has_blobs"))
    if has_blobs != (blobs is not None) and (has_blobs or _iteration(group) > 0):
        stored, new = ("has", "none") if has_blobs else ("has no", "some")
        raise ValueError(
            f"inconsistent use of blobs: the stored run {stored} blobs, but the new steps have "
            f"{new}. Return the same values as before, or start a new run."
        )
    if blobs is None:
        return None
    set_attribute(group, "has_blobs", True)
    return blob_dataset.prepare(group, blobs)


def _write_random_state(group: "h5py.Group", random_state: Sequence[Any]) -> None:
    for index, part in enumerate(random_state):
        set_attribute(group, f"{_RANDOM_STATE_PREFIX}{index}", part)
    for index in itertools.count(len(random_state)):
        if not has_attribute(group, name := f"{_RANDOM_STATE_PREFIX}{index}"):
            break
        del group.attrs[name]


def _check_shape(what: str, found: tuple[int, ...], expected: tuple[int, ...]) -> None:
    if found != expected:
        raise ValueError(f"The {what} have shape {found}, but this run needs {expected}.")
