"""The file object through which HDF5 sees one commit and drafts the next."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from ensemblemcmc.storage.disk import Handle
from ensemblemcmc.storage.errors import damaged, reporting_damage
from ensemblemcmc.storage.journal import PAGE, Backlog

if TYPE_CHECKING:
    import h5py


class View:
    """A file with its backlog laid over it.

    Writes to existing pages stay in memory. Writes past them go straight to the file, where
    no commit refers to them yet: appended data is written once and not held in memory.
    """

    def __init__(self, path: str, data: Handle, backlog: Backlog) -> None:
        self.original_size = data.size()
        self.size = backlog.size if backlog.changes else self.original_size
        self._pages: dict[int, bytes] = {}
        self._path = path
        self._data = data
        self._changes = backlog.changes
        self._committed_size = self.size
        self._frontier = -(-self.original_size // PAGE) * PAGE
        self._position = 0
        self._failure: BaseException | None = None

    @contextmanager
    def open(self, mode: str, **options: Any) -> Iterator["h5py.File"]:
        """Open the view in h5py. A failed system call is raised at the end, whatever HDF5 did."""
        import h5py

        try:
            with reporting_damage(self._path):
                file = h5py.File(self, mode, **options)
            with file:
                yield file
        except Exception:
            if self._failure is None:
                raise
        if isinstance(self._failure, OverflowError):
            raise damaged(self._path, "it refers to an impossible address")
        if self._failure is not None:
            raise self._failure

    def changed_pages(self) -> dict[int, bytes]:
        """What a commit must record, or nothing if the file is as it was."""
        pages = {
            page: content
            for page, content in self._pages.items()
            if content != self._committed(page)
        }
        if pages or self.size != self._committed_size:
            # The superblock tells the journal whether another program has extended the file.
            pages.setdefault(0, self._committed(0))
        return pages

    def __repr__(self) -> str:
        # h5py reports this as File.filename.
        return self._path

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (self.size if whence == os.SEEK_END else 0)
        return self._position

    def tell(self) -> int:
        return self._position

    def truncate(self, size: int) -> int:
        self.size = size
        return size

    def flush(self) -> None:
        """Nothing is durable before the commit."""

    def read(self, count: int) -> bytes:
        buffer = bytearray(count)
        self.readinto(buffer)
        return bytes(buffer)

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        try:
            self._load(target, self._position)
        except BaseException as error:
            self._failure = self._failure or error
            raise
        self._position += len(target)
        return len(target)

    def write(self, buffer: Any) -> int:
        source = memoryview(buffer).cast("B")
        try:
            self._store(source)
        except BaseException as error:
            # HDF5 cannot close a file after a failed write, so let it finish in memory.
            self._failure = self._failure or error
            self._frontier = sys.maxsize
            with suppress(OSError):
                self._store(source)
        self._position += len(source)
        self.size = max(self.size, self._position)
        return len(source)

    def _load(self, target: memoryview, offset: int) -> None:
        self._data.read_into(target, offset)
        if not (self._pages or self._changes):
            return
        stop = min(offset + len(target), self._frontier)
        for page in range(offset // PAGE, -(-stop // PAGE)):
            if page in self._pages or page in self._changes:
                content, start = self._pages.get(page) or self._changes[page], page * PAGE
                low, high = max(offset, start), min(stop, start + PAGE)
                target[low - offset : high - offset] = content[low - start : high - start]

    def _store(self, source: memoryview) -> None:
        """HDF5 writes whole chunks, of which few pages are new. Only those are kept."""
        if held := min(len(source), max(0, self._frontier - self._position)):
            first, skipped = divmod(self._position, PAGE)
            old = bytearray(-(-(skipped + held) // PAGE) * PAGE)
            self._load(memoryview(old), first * PAGE)
            new = b"".join([old[:skipped], source[:held], old[skipped + held :]])
            for start in range(0, len(new), PAGE):
                if not old.startswith(content := new[start : start + PAGE], start):
                    self._pages[first + start // PAGE] = content
        self._data.write(source[held:], self._position + held)

    def _committed(self, page: int) -> bytes:
        return self._changes.get(page) or self._data.read(page * PAGE, PAGE)
