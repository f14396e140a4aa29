"""The redo journal: commits that are durable but not yet copied into their file."""

import struct
import zlib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ensemblemcmc.storage.disk import Handle
from ensemblemcmc.storage.errors import check_version

SUFFIX = ".ensemblemcmc-journal"
PAGE = 4096

_MAGIC = b"EMCMCJNL"
_VERSION = 1
_HEADER = struct.Struct("<8sIQQI")
_ENTRY = struct.Struct(f"<Q{PAGE}s{PAGE}s")
_CHECKSUM = struct.Struct("<I")
_WITNESS_PAGES = 16


class _Header(NamedTuple):
    magic: bytes
    version: int
    entries: int
    size: int
    witness: int


class Change(NamedTuple):
    """One page, as the file had it and as it is to become."""

    before: bytes
    after: bytes


class Backlog(NamedTuple):
    """The net effect of a journal's commits. No changes means that the file is up to date."""

    changes: Mapping[int, Change]
    size: int = 0  # of the file, once they are applied
    end: int = 0  # of the last whole commit in the journal
    checksum: int = 0  # of the journal so far; each commit's continues from it


EMPTY = Backlog({})


def read(journal: Handle, data: Handle) -> Backlog:
    """The whole commits in `journal`, or none if they were made for another file than `data`."""
    content = memoryview(journal.read(0, journal.size()))
    changes: dict[int, Change] = {}
    backlog, witness = EMPTY, 0
    while (start := backlog.end + _HEADER.size) <= len(content):
        header = _Header(*_HEADER.unpack_from(content, backlog.end))
        if header.magic != _MAGIC:
            break
        stop = start + header.entries * _ENTRY.size
        checksum = zlib.crc32(content[backlog.end : stop], backlog.checksum)
        if content[stop : stop + _CHECKSUM.size] != _CHECKSUM.pack(checksum):
            break
        check_version(journal.path, header.version, _VERSION)
        for page, before, after in _ENTRY.iter_unpack(content[start:stop]):
            changes[page] = Change(before, after)
        backlog = Backlog(changes, header.size, stop + _CHECKSUM.size, checksum)
        witness = header.witness
    return backlog if changes and _belongs_to(data, backlog, witness) else EMPTY


def append(
    journal: Handle, data: Handle, backlog: Backlog, pages: Mapping[int, bytes], size: int
) -> Backlog:
    """Durably add the commit that gives `data` these pages and this size."""
    new = {page: Change(bytes(data.read(page * PAGE, PAGE)), pages[page]) for page in pages}
    changes = {**backlog.changes, **new}
    header = _Header(_MAGIC, _VERSION, len(new), size, _witness(data, changes, size))
    entries = (_ENTRY.pack(page, *change) for page, change in new.items())
    commit = b"".join([_HEADER.pack(*header), *entries])
    checksum = zlib.crc32(commit, backlog.checksum)
    journal.write(commit + _CHECKSUM.pack(checksum), backlog.end)
    journal.sync()
    return Backlog(changes, size, backlog.end + len(commit) + _CHECKSUM.size, checksum)


def replay(backlog: Backlog, data: Handle) -> None:
    """Bring the file up to date. Safe to stop anywhere and to repeat."""
    for page, change in sorted(backlog.changes.items()):
        data.write(change.after[: _length(page, backlog.size)], page * PAGE)
    data.truncate(backlog.size)
    data.sync()


def _belongs_to(data: Handle, backlog: Backlog, witness: int) -> bool:
    """Whether the file is as a replay, stopped at any byte, would have left it.

    Judging by content lets a file and its journal be moved or copied together.
    """
    if data.size() < backlog.size or _witness(data, backlog.changes, backlog.size) != witness:
        return False
    for page, change in backlog.changes.items():
        length = _length(page, backlog.size)
        found, before, after = (
            np.frombuffer(version, np.uint8)[:length]
            for version in (bytes(data.read(page * PAGE, PAGE)), *change)
        )
        if np.any((found != before) & (found != after)):
            return False
    return True


def _witness(data: Handle, changes: Mapping[int, Change], size: int) -> int:
    """A checksum of pages, spread over the whole file, that a replay leaves alone."""
    last = (size - 1) // PAGE
    sample = {last * step // _WITNESS_PAGES for step in range(_WITNESS_PAGES + 1)}
    checksum = 0
    for page in sorted(sample):
        if page not in changes:
            checksum = zlib.crc32(data.read(page * PAGE, _length(page, size)), checksum)
    return checksum


def _length(page: int, size: int) -> int:
    return max(0, min(PAGE, size - page * PAGE))
