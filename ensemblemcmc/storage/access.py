"""Who may read and write a file when, and the order of writes that makes a commit.

A commit stands once the journal is synced. It is then replayed into the file, for programs that
know no journal. Syncing the file, after which the journal can be emptied, is done now and then.

Three locks are involved:

- The journal's is the writer's claim.
- The file's is the one HDF5 takes. Readers and the writer share it, which keeps other programs
  from writing. The writer makes it exclusive to replay the journal. If a reader is in the way,
  the commit stays in the journal and nobody waits.
- The directory's is shared by our readers alone. When a replay cannot wait any longer, it tells
  them from a plain h5py handle, which may lie open in a notebook for days and is overruled.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from ensemblemcmc.reporting import warn
from ensemblemcmc.storage import journal
from ensemblemcmc.storage.disk import Handle, has_content, open_directory_of
from ensemblemcmc.storage.errors import FileInUseError, StorageError
from ensemblemcmc.storage.view import View

DRAFT_SUFFIX = ".ensemblemcmc-draft"
# Seconds to wait for a lock whose holder is expected to let go, and for one that may never.
PATIENCE = 10.0
BRIEF_PATIENCE = 0.25
# Bytes of journal: before the file is synced, and before a plain reader is overruled.
_UNSYNCED_LIMIT = 512 << 10
_BACKLOG_LIMIT = 8 << 20
_WATCHED_PAGES = 16
_SIDE_FILE_FLAGS = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW


@contextmanager
def snapshot(path: str) -> Iterator[View]:
    """The last commit, which stays as it is for the block. Needs no write permission."""
    while True:
        with ExitStack() as stack:
            data = stack.enter_context(closing(Handle(path, os.O_RDONLY)))
            with suppress(PermissionError):
                directory = stack.enter_context(closing(open_directory_of(path)))
                directory.lock(exclusive=False, patience=PATIENCE)
            _share(data, PATIENCE)
            backlog = journal.EMPTY
            with (
                suppress(FileNotFoundError),
                closing(Handle(path + journal.SUFFIX, os.O_RDONLY)) as log,
            ):
                backlog = journal.read(log, data)
            if data.is_at(path):
                yield View(path, data, backlog)
                return


class Revision:
    """Stands for the content of a file, from one commit until the next, whoever makes it."""

    def __init__(self, pages: Iterable[int] = ()) -> None:
        # The clock may be too coarse to show a change, so the pages last written are watched too.
        self._pages = sorted(pages)[:_WATCHED_PAGES]
        self._imprint: object = None

    def record(self, data: Handle) -> None:
        self._imprint = self._imprint_of(data)

    def describes(self, data: Handle) -> bool:
        return bool(self._pages) and self._imprint == self._imprint_of(data)

    def _imprint_of(self, data: Handle) -> object:
        status = data.status()
        pages = [data.read(page * journal.PAGE, journal.PAGE) for page in self._pages]
        return status.st_ino, status.st_size, status.st_ctime_ns, pages


class Writer:
    """The claim on a file, from construction to `release`.

    Its `revision` starts as `earlier`, that of the last claim, if nobody has written since.
    """

    def __init__(self, path: str, earlier: Revision) -> None:
        self.revision = Revision()
        self._path = path
        self._process = os.getpid()
        self._data: Handle | None = None
        self._backlog = journal.EMPTY
        self._unmerged: dict[int, bytes] = {}  # the backlog's pages that the file may lack
        self._has_committed = False
        with ExitStack() as stack:
            self._directory = stack.enter_context(closing(open_directory_of(path)))
            follows_crash = os.path.exists(path + journal.SUFFIX)
            self._journal = stack.enter_context(closing(_claim(path)))
            stack.callback(self._close_data)
            stack.callback(self._remove_empty_journal)
            with suppress(FileNotFoundError):
                self._data = Handle(path, os.O_RDWR)
            if self._data is not None:
                _share(self._data, BRIEF_PATIENCE)
                self._journal.copy_permissions(self._data)
                self._backlog = journal.read(self._journal, self._data)
                self._unmerged.update(self._backlog.changes)
                if not follows_crash and earlier.describes(self._data):
                    self.revision = earlier
            self._journal.truncate(self._backlog.end)
            if follows_crash:
                self._clear_debris()
            self._cleanup = stack.pop_all()

    @property
    def is_blank(self) -> bool:
        """Whether the file is missing or has no bytes, and was so when it was claimed."""
        return (self._data is None or self._data.size() == 0) and not has_content(self._path)

    @contextmanager
    def amend(self) -> Iterator[View]:
        """A view whose changes are committed at the end of the block."""
        self._check_claim()
        data = self._data
        if data is None or not data.is_at(self._path):
            raise StorageError(
                f"{self._path} was deleted, moved or replaced while it was being written. "
                "Put it back, or start again with a new file."
            )
        view = View(self._path, data, self._backlog)
        try:
            yield view
            if not (pages := view.changed_pages()):
                return
            if view.size > view.original_size:
                data.truncate(view.size)
                data.sync()  # the commit refers to these bytes
            if is_first := not self._has_committed:
                self._directory.sync()
                self._has_committed = True
            backlog = journal.append(self._journal, data, self._backlog, pages, view.size)
            unmerged, revision = self._unmerged | pages, Revision(pages)
            self._backlog, self._unmerged, self.revision = backlog, unmerged, revision
        except BaseException:
            # In this order: the journal must never refer to bytes that are gone.
            with suppress(OSError):
                self._journal.truncate(self._backlog.end)
                data.truncate(view.original_size)
            raise
        # The commit stands. A replay that fails now is tried again with the next one.
        with suppress(OSError):
            # A first commit builds on what another program may have left unsynced. And were the
            # file cut short and then extended, the journal's old pages would cover new data.
            is_due = self._backlog.end > _UNSYNCED_LIMIT or view.size != view.original_size
            if not self._replay(patience=0, settle=is_first or is_due):
                if is_first:
                    data.sync()
                if self._backlog.end > _BACKLOG_LIMIT:
                    self._overrule_plain_readers(patience=0)

    @contextmanager
    def replace(self) -> Iterator[View]:
        """An empty view that takes the file's place at the end of the block."""
        self._check_claim()
        draft = Handle(self._path + DRAFT_SUFFIX, _SIDE_FILE_FLAGS | os.O_TRUNC)
        try:
            if self._data is not None:
                draft.copy_permissions(self._data)
            _share(draft, BRIEF_PATIENCE)
            view = View(self._path, draft, journal.EMPTY)
            yield view
            draft.truncate(view.size)
            draft.sync()
            os.replace(draft.path, self._path)
        except BaseException:
            draft.close()
            self._remove_draft()
            raise
        self._close_data()
        self.revision = Revision()
        self._data, self._backlog, self._unmerged = draft, journal.EMPTY, {}
        self._directory.sync()
        # The new file may equal an earlier one byte for byte, so old commits must not return.
        self._journal.truncate(0)
        self._journal.sync()

    def release(self, *, wait: bool) -> None:
        """Give up the claim, leaving the file complete by itself unless a reader prevents it."""
        if os.getpid() != self._process:
            return
        with self._cleanup:
            try:
                if self._replay(BRIEF_PATIENCE if wait else 0) or (
                    wait and self._overrule_plain_readers(PATIENCE)
                ):
                    self._retire_journal()
                    return
                if not wait:
                    return
                obstacle = "a reader still has it open"
            except OSError as error:
                obstacle = str(error)
        warn(
            f"The latest data of {self._path} is safe in {self._journal.path}, but could not be "
            f"merged into the file: {obstacle}. Keep the two together; the next write merges them."
        )

    def _check_claim(self) -> None:
        if not self._journal.is_at(self._journal.path):
            raise StorageError(
                f"{self._journal.path} was deleted or moved during a run, so other writers are "
                f"no longer kept out. Resume from {self._path}, and leave its journal in place."
            )

    def _replay(self, patience: float, settle: bool = False) -> bool:
        if self._data is None or not self._unmerged:
            return True
        try:
            if alone := self._data.lock(exclusive=True, patience=patience):
                self._merge(self._data, settle)
        finally:
            _share(self._data, PATIENCE)
        return alone

    def _overrule_plain_readers(self, patience: float) -> bool:
        assert self._data is not None
        with closing(open_directory_of(self._path)) as directory:
            if alone := directory.lock(exclusive=True, patience=patience):
                self._merge(self._data, settle=True)
        return alone

    def _merge(self, data: Handle, settle: bool) -> None:
        """`settle` also makes the file durable, and empties the journal."""
        # A failed sync may have dropped pages of earlier replays, so settling writes them again.
        pages = self._backlog.changes if settle else self._unmerged
        journal.replay(pages, self._backlog.size, data)
        if settle:
            data.sync()
            self._journal.truncate(0)
            self._backlog = journal.EMPTY
        self._unmerged = {}

    def _retire_journal(self) -> None:
        """It is removed whole, because a reader may be in the middle of it."""
        if self._data is None:
            return
        self.revision.record(self._data)
        if self._backlog.changes:
            self._data.sync()
            if self._journal.is_at(self._journal.path):
                os.unlink(self._journal.path)

    def _clear_debris(self) -> None:
        """Remove what a killed writer wrote but did not commit."""
        self._remove_draft()
        self._replay(patience=0, settle=True)
        if not self.is_blank:
            # On closing a file, HDF5 cuts off whatever lies past its recorded end.
            with self.amend() as view, view.open("r+"):
                pass

    def _remove_draft(self) -> None:
        if os.getpid() == self._process:
            with suppress(FileNotFoundError):
                os.unlink(self._path + DRAFT_SUFFIX)

    def _remove_empty_journal(self) -> None:
        if self._journal.size() == 0 and self._journal.is_at(self._journal.path):
            os.unlink(self._journal.path)

    def _close_data(self) -> None:
        if self._data is not None:
            self._data.close()


def _claim(path: str) -> Handle:
    while True:
        with ExitStack() as stack:
            log = stack.enter_context(closing(Handle(path + journal.SUFFIX, _SIDE_FILE_FLAGS)))
            if not log.lock(exclusive=True, patience=BRIEF_PATIENCE):
                raise FileInUseError(
                    f"{path} is being written by another run, in this process or another. "
                    "Let it finish, close its `sample` generator, or give each run its own file."
                )
            # Its last owner may have removed it while we waited.
            if log.is_at(log.path):
                stack.pop_all()
                return log


def _share(data: Handle, patience: float) -> None:
    if not data.lock(exclusive=False, patience=patience):
        raise FileInUseError(
            f"{data.path} is locked by a program or an h5py.File that has it open for writing. "
            "Close it there and try again."
        )
