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

    Writes to existing pages stay in `pages`. Writes past them go straight to the file, where
    no commit refers to them yet: appended data is written once and not held in memory.
    """

    def __init__(self, path: str, data: Handle, backlog: Backlog) -> None:
        self.original_size = data.size()
        self.size = backlog.size if backlog.changes else self.original_size
        self.pages: dict[int, bytearray] = {}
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
            page: bytes(content)
            for page, content in self.pages.items()
            if content != self._committed(page)
        }
        if pages or self.size != self._committed_size:
            # The superblock tells the journal whether another program has extended the file.
            pages.setdefault(0, bytes(self._committed(0)))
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
            self._data.read_into(target, self._position)
        except BaseException as error:
            self._failure = self._failure or error
            raise
        if self._position < self._frontier and (self.pages or self._changes):
            for page, in_page, in_buffer in _split(self._position, len(target)):
                if page in self.pages:
                    target[in_buffer] = self.pages[page][in_page]
                elif page in self._changes:
                    target[in_buffer] = self._changes[page].after[in_page]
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

    def _store(self, source: memoryview) -> None:
        held = min(len(source), max(0, self._frontier - self._position))
        for page, in_page, in_buffer in _split(self._position, held):
            if page not in self.pages:
                self.pages[page] = self._committed(page)
            self.pages[page][in_page] = source[in_buffer]
        self._data.write(source[held:], self._position + held)

    def _committed(self, page: int) -> bytearray:
        if page in self._changes:
            return bytearray(self._changes[page].after)
        return self._data.read(page * PAGE, PAGE)


def _split(offset: int, count: int) -> Iterator[tuple[int, slice, slice]]:
    """Each page that a byte range touches, with the overlap's place in the page and the range."""
    done = 0
    while done < count:
        page, start = divmod(offset + done, PAGE)
        length = min(PAGE - start, count - done)
        yield page, slice(start, start + length), slice(done, done + length)
        done += length
