"""System calls: whole writes, durability and advisory locks."""

import errno
import fcntl
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ensemblemcmc.storage.errors import FormatError

_POLL_SECONDS = 0.001
# Some cluster file systems have no locks. HDF5 carries on without them too.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
# Network shares and FUSE mounts may be unable to sync a directory or to set permissions.
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY)


class Handle:
    """An open file or directory. A forked child does not inherit it, nor therefore its lock.

    It has no finaliser, since Python discards a KeyboardInterrupt that lands in one.
    """

    def __init__(self, path: str, flags: int) -> None:
        self.path = path
        # Without O_NONBLOCK, opening a named pipe would hang.
        self.descriptor = os.open(path, flags | os.O_NONBLOCK, 0o666)
        _handles.add(self)
        if not (flags & os.O_DIRECTORY or stat.S_ISREG(self.status().st_mode)):
            self.close()
            raise FormatError(f"{path} is not a regular file. Give the path of a file.")

    def status(self) -> os.stat_result:
        return os.fstat(self.descriptor)

    def size(self) -> int:
        return self.status().st_size

    def is_at(self, path: str) -> bool:
        """Whether `path` still names this file."""
        try:
            return os.path.samestat(self.status(), os.stat(path))
        except FileNotFoundError:
            return False

    def read_into(self, buffer: memoryview, offset: int) -> None:
        """Fill `buffer`, with zeros past the end of the file."""
        while buffer and (count := os.preadv(self.descriptor, [buffer], offset)):
            buffer, offset = buffer[count:], offset + count
        if buffer:
            buffer[:] = bytes(len(buffer))

    def read(self, offset: int, count: int) -> bytes:
        content = os.pread(self.descriptor, count, offset)
        if len(content) < count:
            rest = bytearray(count - len(content))
            self.read_into(memoryview(rest), offset + len(content))
            content += rest
        return content

    def write(self, data: bytes | bytearray | memoryview, offset: int) -> None:
        rest = memoryview(data)
        with naming(self.path):
            while rest:
                count = os.pwrite(self.descriptor, rest, offset)
                rest, offset = rest[count:], offset + count

    def truncate(self, size: int) -> None:
        if size != self.size():
            with naming(self.path):
                os.ftruncate(self.descriptor, size)

    def sync(self) -> None:
        with naming(self.path), _if_supported():
            os.fsync(self.descriptor)
        # On macOS, fsync leaves the data in the drive's cache.
        if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
            with _if_supported():
                fcntl.fcntl(self.descriptor, full_sync)

    def copy_permissions(self, source: "Handle") -> None:
        with suppress(PermissionError), _if_supported():
            os.fchmod(self.descriptor, stat.S_IMODE(source.status().st_mode))

    def lock(self, *, exclusive: bool, patience: float) -> bool:
        """Take the kind of lock that HDF5 takes, trying for `patience` seconds.

        Failing to make a shared lock exclusive may lose the shared lock.
        """
        operation = (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB
        deadline = time.monotonic() + patience
        while True:
            try:
                fcntl.flock(self.descriptor, operation)
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    return False
                time.sleep(_POLL_SECONDS)
                continue
            except OSError as error:
                if error.errno not in _NO_LOCKS:
                    raise
            return True

    def close(self) -> None:
        _handles.discard(self)
        descriptor, self.descriptor = self.descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Say which disk is full, since the system's error names no file."""
    try:
        yield
    except OSError as error:
        if error.errno:
            error.filename = path
        raise


def open_directory_of(path: str) -> Handle:
    return Handle(os.path.dirname(path), os.O_RDONLY | os.O_DIRECTORY)


def has_content(path: str) -> bool:
    try:
        return os.stat(path).st_size > 0
    except FileNotFoundError:
        return False


@contextmanager
def _if_supported() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


def _close_inherited_handles() -> None:
    for handle in list(_handles):
        handle.close()


_handles: set[Handle] = set()
os.register_at_fork(after_in_child=_close_inherited_handles)
