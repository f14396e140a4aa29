"""Transactions over an ordinary HDF5 file."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ensemblemcmc.storage import journal
from ensemblemcmc.storage.access import Revision, Writer, snapshot
from ensemblemcmc.storage.disk import has_content
from ensemblemcmc.storage.errors import FileInUseError, StorageError, damaged
from ensemblemcmc.storage.interrupts import deferring_signals

if TYPE_CHECKING:
    import h5py

# From this format on, HDF5 checksums its object headers; unchecked, a damaged one can crash it.
_CHECKSUMMED_FORMAT = ("v108", "latest")


@dataclass
class _Transaction:
    file: "h5py.File"
    thread: int
    spoiled: bool = False


class SafeFile:
    """An HDF5 file that changes by whole, durable commits.

    One object is one writer; threads that share it take turns. A copy, a pickle or a forked
    child's inheritance names the same path and holds no claim.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.realpath(os.fsdecode(path))
        self._start_afresh()
        _files.add(self)

    def _start_afresh(self) -> None:
        self._turn = threading.RLock()
        self._writer: Writer | None = None
        self._transaction: _Transaction | None = None
        self._claims: set[object] = set()
        self._reads: set[object] = set()
        self._left_journal = False
        self._last_revision = Revision()

    def __reduce__(self) -> tuple[type["SafeFile"], tuple[str]]:
        return type(self), (self.path,)

    @property
    def in_transaction(self) -> bool:
        """Whether this thread is inside a `write` block."""
        return self._own_transaction() is not None

    @property
    def revision(self) -> Revision | None:
        """The same object for as long as `read` gives the same content; None if that is unknown.

        It is known under a claim, outside transactions.
        """
        writer = self._writer
        return writer.revision if writer and not self.in_transaction else None

    def exists(self) -> bool:
        """Whether there is anything to read. A file of no bytes counts as missing."""
        return self.in_transaction or has_content(self.path)

    @contextmanager
    def read(self) -> Iterator["h5py.File"]:
        """The last commit, fixed for the block; inside `write`, the transaction so far."""
        if transaction := self._own_transaction():
            yield transaction.file
            return
        token = object()
        with deferring_signals():
            self._reads.add(token)
            try:
                with snapshot(self.path) as view:
                    if view.size == 0:
                        raise damaged(self.path, "it is empty")
                    with view.open("r") as file:
                        yield file
            finally:
                self._reads.discard(token)
                if self._left_journal and not self._reads:
                    self.recover()

    @contextmanager
    def write(
        self, *, replace: bool = False, reuse_space: bool = False, **options: Any
    ) -> Iterator["h5py.File"]:
        """A transaction: on disk when the block ends, discarded if the block raises.

        A missing file is created, and `replace` starts from an empty one. A file created with
        `reuse_space` remembers its free space between commits. `options` go to h5py.File.
        A nested block joins the outer one: they are committed or discarded together.
        """
        if transaction := self._own_transaction():
            if replace:
                raise StorageError(f"{self.path} cannot be replaced inside a transaction on it.")
            try:
                yield transaction.file
            except BaseException:
                transaction.spoiled = True
                raise
            return
        with deferring_signals(), self._turn, self.claim():
            assert self._writer is not None
            fresh = replace or self._writer.is_blank
            options.setdefault("libver", _CHECKSUMMED_FORMAT)
            if fresh and reuse_space:
                options.update(fs_strategy="fsm", fs_persist=True)
            with (
                self._writer.replace() if fresh else self._writer.amend() as view,
                view.open("w" if fresh else "r+", **options) as file,
            ):
                self._transaction = transaction = _Transaction(file, threading.get_ident())
                try:
                    yield file
                finally:
                    self._transaction = None
                if transaction.spoiled:
                    raise StorageError(
                        f"Nothing was written to {self.path}: a nested write failed part-way, "
                        "and its exception was caught inside the transaction."
                    )

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Be the file's only writer for the block, or raise FileInUseError. Blocks may overlap."""
        token = object()
        try:
            with deferring_signals(), self._turn:
                self._claims.add(token)
                if self._writer is None:
                    self._writer = Writer(self.path, self._last_revision)
            yield
        finally:
            try:
                self._withdraw(token)
            except BaseException:
                self._withdraw(token)  # An interrupt may have landed before it was deferred.
                raise

    def recover(self) -> None:
        """Make the file complete by itself after a crash, for programs that know no journal.

        Does nothing if there is no need, no permission or a live writer. Writing does it too.
        """
        self._left_journal = False
        if os.path.exists(self.path + journal.SUFFIX) and os.access(
            os.path.dirname(self.path), os.W_OK
        ):
            with suppress(FileInUseError, PermissionError), self.claim():
                pass

    def _withdraw(self, token: object) -> None:
        with deferring_signals(), self._turn:
            self._claims.discard(token)
            if self._writer is not None and not self._claims:
                writer, self._writer = self._writer, None
                self._last_revision = writer.revision
                # Waiting for our own reader would be in vain; it tidies up when it ends.
                self._left_journal = bool(self._reads)
                writer.release(wait=not self._reads)

    def _own_transaction(self) -> _Transaction | None:
        transaction = self._transaction
        return transaction if transaction and transaction.thread == threading.get_ident() else None


def _forget_inherited_claims() -> None:
    for file in list(_files):
        file._start_afresh()


_files: weakref.WeakSet[SafeFile] = weakref.WeakSet()
os.register_at_fork(after_in_child=_forget_inherited_claims)
