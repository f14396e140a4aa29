"""The redo journal: commits that are durable, while their copies in the file may not be."""

import struct
import zlib
from collections import defaultdict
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
_ENTRY = struct.Struct(f"<Q{PAGE}s{PAGE}s")  # a page's number, and its bytes before and after
_CHECKSUM = struct.Struct("<I")
_WITNESS_PAGES = 16


class _Header(NamedTuple):
    magic: bytes
    version: int
    entries: int
    size: int
    witness: int


class Backlog(NamedTuple):
    """The net effect of a journal's commits. No changes means that the file is up to date."""

    changes: Mapping[int, bytes]  # each page as it is to become
    size: int = 0  # of the file, once they are applied
    end: int = 0  # of the last whole commit in the journal
    checksum: int = 0  # of the journal so far; each commit's continues from it
    witness: int = 0  # see `_witness`


EMPTY = Backlog({})


def read(journal: Handle, data: Handle) -> Backlog:
    """The whole commits in `journal`, or none if they were made for another file than `data`."""
    content = memoryview(journal.read(0, journal.size()))
    changes: dict[int, bytes] = {}
    versions: defaultdict[int, set[bytes]] = defaultdict(set)
    backlog = EMPTY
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
            changes[page] = after
            versions[page] |= {before, after}
        backlog = Backlog(changes, header.size, stop + _CHECKSUM.size, checksum, header.witness)
    return backlog if changes and _belongs_to(data, backlog, versions) else EMPTY


def append(
    journal: Handle, data: Handle, backlog: Backlog, pages: Mapping[int, bytes], size: int
) -> Backlog:
    """Durably add the commit that gives `data` these pages and this size."""
    changes = {**backlog.changes, **pages}
    has_same_witness = (len(changes), size) == (len(backlog.changes), backlog.size)
    witness = backlog.witness if has_same_witness else _witness(data, changes, size)
    header = _Header(_MAGIC, _VERSION, len(pages), size, witness)
    entries = (_ENTRY.pack(page, data.read(page * PAGE, PAGE), pages[page]) for page in pages)
    commit = b"".join([_HEADER.pack(*header), *entries])
    checksum = zlib.crc32(commit, backlog.checksum)
    journal.write(commit + _CHECKSUM.pack(checksum), backlog.end)
    journal.sync()
    return Backlog(changes, size, backlog.end + len(commit) + _CHECKSUM.size, checksum, witness)


def replay(pages: Mapping[int, bytes], size: int, data: Handle) -> None:
    """Copy commits into the file, but not durably. Safe to stop anywhere and to repeat."""
    for page, content in sorted(pages.items()):
        data.write(content[: _length(page, size)], page * PAGE)
    data.truncate(size)


def _belongs_to(data: Handle, backlog: Backlog, versions: Mapping[int, set[bytes]]) -> bool:
    """Whether the file is as replays, of which any bytes were lost, would have left it.

    Judging by content lets a file and its journal be moved or copied together.
    """
    if (
        data.size() < backlog.size
        or _witness(data, backlog.changes, backlog.size) != backlog.witness
    ):
        return False
    for page, known in versions.items():
        if (found := data.read(page * PAGE, PAGE)) not in known:
            table = np.frombuffer(b"".join([found, *known]), np.uint8).reshape(-1, PAGE)
            if not (table[1:] == table[0]).any(axis=0)[: _length(page, backlog.size)].all():
                return False
    return True


def _witness(data: Handle, changes: Mapping[int, bytes], size: int) -> int:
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
