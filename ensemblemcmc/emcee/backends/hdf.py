"""A chain in a crash-safe HDF5 file with emcee's layout."""

import atexit
import errno
import io
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ensemblemcmc.emcee.backends.backend import Backend, no_steps, scratch_rows
from ensemblemcmc.emcee.backends.opened import OpenFile
from ensemblemcmc.emcee.blobs import require_same_shape
from ensemblemcmc.emcee.hooks import hook, is_stock
from ensemblemcmc.emcee.state import State
from ensemblemcmc.storage import (
    ChainStore,
    EmptyRunError,
    MissingRunError,
    Rows,
    chains,
    deferring_signals,
)
from ensemblemcmc.storage.errors import reporting_damage

__all__ = ["HDFBackend", "TempHDFBackend", "does_hdf5_support_longdouble"]

# A run commits when its oldest work that is not on disk is this old, or the work this large.
COMMIT_SECONDS = 1.0
_COMMIT_BYTES = 32 << 20
# The backends that are in a run, by process, thread and path.
_RUNNING: dict[tuple[int, int, str], "HDFBackend"] = {}

Fact = TypeVar("Fact")


class _UnknownRunError(MissingRunError, KeyError):
    """Scripts written for emcee catch KeyError."""


class _Backlog:
    """What a backend knows while a run holds its file."""

    def __init__(self) -> None:
        self.lock = threading.RLock()  # another thread that reads the chain commits it first
        self.steps: Backend | None = None  # not yet committed
        self.due = 0.0  # the first step is committed at once, to fail early


class HDFBackend(Backend):
    """Keeps the chain in the group `name` of the file `filename`.

    A kill or a full disk leaves the last commit readable. A run commits about once a second and
    when it ends; any other call commits before it returns. `dtype` defaults to that of the stored
    chain, or float64. `compression` and `compression_opts` are h5py's.
    """

    _backlog: _Backlog | None = None
    _located: tuple[Any, str, ChainStore] | None = None
    # A revision of the file, and what each function has read of it.
    _known: tuple[object, Mapping[Callable[[Any], Any], Any]] = None, {}

    def __init__(
        self,
        filename: str | os.PathLike[str],
        name: str = "mcmc",
        read_only: bool = False,
        dtype: DTypeLike | None = None,
        compression: Any = None,
        compression_opts: Any = None,
    ) -> None:
        self.filename, self.name, self.read_only = filename, name, read_only
        self.compression, self.compression_opts = compression, compression_opts
        self.dtype, self.dtype_set = np.float64 if dtype is None else dtype, dtype is not None

    @hook
    def open(self, mode: str = "r") -> Any:
        """The h5py file, with all steps so far. Changes to it are committed together on closing."""
        if mode not in ("r", "r+", "a", "w"):
            raise ValueError(f'mode must be "r", "r+", "a" or "w", not {mode!r}')
        if mode != "r":
            self._require_writable()
            return OpenFile(self._writing(replace=mode == "w"))
        self._commit()
        if writer := _RUNNING.get(self._whereabouts()):  # this is a reader in its `sample` loop
            writer._commit()
        return OpenFile(self._store.file.read())

    @property
    @deferring_signals()
    def initialized(self) -> bool:  # type: ignore[override]
        """Whether the file has this run. A locked or damaged file raises, so it is never reset."""
        if not self._store.file.exists():
            return False
        with self.open() as file, reporting_damage(os.fsdecode(self.filename)):
            return chains.has_run(file, self.name)

    @deferring_signals()
    def reset(self, nwalkers: int, ndim: int) -> None:
        """Discard this run, and start an empty one. The rest of the file stays."""
        self._require_writable()
        if not self.dtype_set and self.initialized:
            self._look(chains.read_extent)
        layout = {
            name: getattr(self, name) for name in ("dtype", "compression", "compression_opts")
        }
        if is_stock(self, "open") and self._backlog is None:
            self._store.reset(nwalkers, ndim, **layout)
            return
        with self.open("a") as file:
            chains.create_run(file, self.name, nwalkers, ndim, **layout)

    @property
    def shape(self) -> tuple[int, int]:
        return self._look(chains.read_extent)[:2]

    @property
    def iteration(self) -> int:  # type: ignore[override]
        extent, steps = self._contents(chains.read_extent)
        return extent.iteration + (steps.iteration if steps else 0)

    @property
    def accepted(self) -> np.ndarray:  # type: ignore[override]
        info, steps = self._contents(chains.read_info)
        return info.accepted + (steps.accepted if steps else 0)

    @property
    def random_state(self) -> Any:
        info, steps = self._contents(chains.read_info)
        return steps.random_state if steps else info.random_state

    def has_blobs(self) -> bool:
        extent, steps = self._contents(chains.read_extent)
        return steps.has_blobs() if steps else extent.has_blobs

    @deferring_signals()
    def get_last_sample(self) -> State:
        if not is_stock(self, "get_value", "get_chain", "get_log_prob", "get_blobs"):
            return super().get_last_sample()
        with self._steps() as group:  # one look, since a writer may be adding steps
            return State(*chains.read_last(group), chains.read_info(group).random_state)

    @hook
    @deferring_signals()
    def grow(self, ngrow: int, blobs: np.ndarray | None) -> None:
        self._check_blobs(blobs)
        with self._group("a") as group:
            chains.reserve_rows(group, ngrow, blobs)

    def __getstate__(self) -> dict[str, Any]:
        self._commit()
        return {k: v for k, v in vars(self).items() if k not in ("_backlog", "_located", "_known")}

    def _is_stock(self) -> bool:
        return super()._is_stock() and is_stock(self, "open")

    @contextmanager
    def _running(self) -> Iterator[None]:
        """Keep other writers out, and let steps wait in memory."""
        self._require_writable()
        with ExitStack() as stack:
            if self._backlog is None and is_stock(self, "open"):
                stack.enter_context(self._store.file.claim())
                # A script may end while it still holds a `sample` generator.
                stack.callback(atexit.unregister, close := stack.close)
                atexit.register(close)
                stack.callback(setattr, self, "_backlog", None)
                self._backlog = _Backlog()
                stack.callback(_RUNNING.pop, whereabouts := self._whereabouts(), None)
                _RUNNING[whereabouts] = self
            stack.callback(self._commit)
            yield

    def _expect(self, steps: int, blobs: np.ndarray | None, is_certain: bool) -> None:
        self._check_blobs(blobs)
        if blobs is not None and (stored := self.iteration):
            require_same_shape(self._read("blobs", slice(stored - 1, None)), blobs[None])

    def _room(self, steps: int, like: State) -> Rows:
        return scratch_rows(steps, like)

    def _append(self, rows: Rows, accepted: np.ndarray, random_state: Any) -> None:
        if (backlog := self._backlog) is None:
            with deferring_signals(), self._group("a") as group:
                chains.append_rows(group, rows, accepted, random_state)
            return
        with backlog.lock:
            if (steps := backlog.steps) is None:
                steps = Backend(np.result_type(rows.chain, rows.log_prob))
                steps.reset(*rows.chain.shape[1:])
            steps._append(rows, accepted, random_state)
            backlog.steps = steps
            size = steps.chain.nbytes + (0 if steps.blobs is None else steps.blobs.nbytes)
            if time.monotonic() >= backlog.due or size > _COMMIT_BYTES:
                self._commit()

    @deferring_signals()
    def _read(self, name: str, rows: slice) -> Any:
        with self._steps() as group:
            return chains.read_rows(group, name, rows)

    @property
    def _store(self) -> ChainStore:
        """A relative path keeps its first meaning, also if the working directory changes."""
        if self._located is None or self._located[:2] != (self.filename, self.name):
            self._located = self.filename, self.name, ChainStore(self.filename, self.name)
        return self._located[2]

    def _whereabouts(self) -> tuple[int, int, str]:
        return os.getpid(), threading.get_ident(), self._store.file.path

    def _commit(self) -> None:
        if self._backlog and self._backlog.steps:
            with deferring_signals(), self._writing():
                pass

    @contextmanager
    def _writing(self, replace: bool = False) -> Iterator[Any]:
        """A transaction that begins with the waiting steps. If it fails, they are dropped."""
        backlog = self._backlog or _Backlog()
        with backlog.lock:
            steps, backlog.steps, group, extent = backlog.steps, None, None, None
            with self._store.file.write(replace=replace) as file:
                if steps and not replace:
                    rows = Rows(*(steps.get_value(name) for name in Rows._fields))
                    with reporting_damage(self._store.file.path):
                        group = chains.open_run(file, self.name)
                        chains.append_rows(group, rows, steps.accepted, steps.random_state)
                yield file
                # The run will ask, and opening the file costs more. The caller may have moved it.
                with suppress(KeyError):
                    if group and group.name == f"/{self.name}":
                        extent = chains.read_extent(group)
            if extent:
                self._known = self._store.file.revision, {chains.read_extent: extent}
            backlog.due = time.monotonic() + COMMIT_SECONDS

    def _contents(self, read: Callable[[Any], Fact]) -> tuple[Fact, Backend | None]:
        """What `read` finds in the last commit, and the steps that wait."""
        if (backlog := self._backlog) is None:
            return self._look(read), None
        with backlog.lock:
            return self._look(read), backlog.steps

    def _look(self, read: Callable[[Any], Fact]) -> Fact:
        if (revision := self._store.file.revision) is None:
            return self._look_afresh(read)
        known_revision, facts = self._known
        facts = facts if known_revision is revision else {}
        if read not in facts:
            facts = {**facts, read: self._look_afresh(read)}
            self._known = revision, facts
        return facts[read]

    @deferring_signals()
    def _look_afresh(self, read: Callable[[Any], Fact]) -> Fact:
        # `open` would commit first, and a run that polls `iteration` never wait again.
        with self._store.reading() if self._backlog else self._group("r") as group:
            if not self.dtype_set:
                self.dtype, self.dtype_set = chains.read_info(group).dtype, True
            return read(group)

    @contextmanager
    def _group(self, mode: str) -> Iterator[Any]:
        path = self._store.file.path
        if not self._store.file.exists():
            raise FileNotFoundError(errno.ENOENT, "The file is missing or empty", path)
        with self.open(mode) as file, reporting_damage(path):
            try:
                group = chains.open_run(file, self.name)
            except MissingRunError as error:
                raise _UnknownRunError(f"{error} Pass one of those as name=") from None
            yield group

    @contextmanager
    def _steps(self) -> Iterator[Any]:
        """The group, for reading steps that must exist."""
        try:
            with self._group("r") as group:
                yield group
        except FileNotFoundError:
            raise no_steps(f"{self._store.file.path} is missing or empty") from None
        except (MissingRunError, EmptyRunError) as error:
            raise AttributeError(*error.args) from None

    def _require_writable(self) -> None:
        if self.read_only:
            raise RuntimeError(
                f"{self.filename} was opened with read_only=True, so it cannot change"
            )


class TempHDFBackend:
    """Gives an `HDFBackend` in a `with` block, on a file that is deleted afterwards."""

    def __init__(
        self, dtype: DTypeLike | None = None, compression: Any = None, compression_opts: Any = None
    ) -> None:
        self.dtype, self.compression, self.compression_opts = dtype, compression, compression_opts
        self.filename: str | None = None

    def __enter__(self) -> HDFBackend:
        self._directory = tempfile.TemporaryDirectory()
        self.filename = os.path.join(self._directory.name, "chain.h5")
        filters = self.compression, self.compression_opts
        return HDFBackend(self.filename, "test", False, self.dtype, *filters)

    def __exit__(self, *_: object) -> None:
        self._directory.cleanup()


def does_hdf5_support_longdouble() -> bool:
    import h5py

    with h5py.File(io.BytesIO(), "w") as file:
        file["probe"] = np.ones(1, np.longdouble)
        return file["probe"].dtype == np.longdouble
