"""A chain in memory, and the interface of all backends."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from ensemblemcmc.checks import whole_number
from ensemblemcmc.emcee import autocorr
from ensemblemcmc.emcee.blobs import require_same_shape, unify
from ensemblemcmc.emcee.hooks import hook, is_stock
from ensemblemcmc.emcee.state import State
from ensemblemcmc.memory import require_memory, usable_memory
from ensemblemcmc.storage import Rows

__all__ = ["Backend"]

_SCRATCH_BYTES = 4 << 20


class Backend:
    """Keeps the chain in arrays of `dtype`, by default float64.

    A subclass that overrides `grow` or `save_step` has them called, once for each run and for each
    stored step. Otherwise a run stores many steps at once.
    """

    def __init__(self, dtype: DTypeLike | None = None) -> None:
        self.initialized = False
        self.dtype = np.float64 if dtype is None else dtype

    def reset(self, nwalkers: int, ndim: int) -> None:
        """Discard the chain, and start an empty one of this shape."""
        self.nwalkers, self.ndim = int(nwalkers), int(ndim)
        self.iteration = 0
        self.accepted = np.zeros(self.nwalkers)
        self.chain = np.empty((0, self.nwalkers, self.ndim), self.dtype)
        self.log_prob = np.empty((0, self.nwalkers), self.dtype)
        self.blobs: np.ndarray | None = None
        self.random_state: Any = None
        self._buffers: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self.initialized = True

    @property
    def shape(self) -> tuple[int, int]:
        """(nwalkers, ndim)"""
        return self.nwalkers, self.ndim

    def has_blobs(self) -> bool:
        return self.blobs is not None

    @hook
    def get_value(self, name: str, flat: bool = False, thin: int = 1, discard: int = 0) -> Any:
        """The array `name`, with steps on its first axis. None for blobs if there are none.

        The first `discard` steps are dropped, and of the rest each `thin`-th is kept. With `flat`,
        the walkers of each step follow each other on the first axis.
        """
        thin = whole_number("thin", thin, minimum=1)
        first = whole_number("discard", discard, minimum=-(2**63)) + thin - 1
        rows = self._read(name, slice(first, None, thin))
        if flat and rows is not None:
            return rows.reshape(rows.shape[0] * rows.shape[1], *rows.shape[2:])
        return rows

    @hook
    def get_chain(self, **kwargs: Any) -> np.ndarray:
        """Positions, of shape (steps, nwalkers, ndim). Takes `flat`, `thin` and `discard`."""
        return self.get_value("chain", **kwargs)

    @hook
    def get_log_prob(self, **kwargs: Any) -> np.ndarray:
        """Log probabilities, of shape (steps, nwalkers). Takes `flat`, `thin` and `discard`."""
        return self.get_value("log_prob", **kwargs)

    @hook
    def get_blobs(self, **kwargs: Any) -> np.ndarray | None:
        """Blobs, of shape (steps, nwalkers, ...), or None. Takes `flat`, `thin` and `discard`."""
        return self.get_value("blobs", **kwargs)

    def get_last_sample(self) -> State:
        """The last stored step, from which a run can continue."""
        if not self.initialized or self.iteration <= 0:
            raise no_steps()
        last = self.iteration - 1
        readers = self.get_chain, self.get_log_prob, self.get_blobs
        parts = [read(discard=last) for read in readers]
        coords, log_prob, blobs = (None if part is None else part[0].copy() for part in parts)
        return State(coords, log_prob, blobs, self.random_state)

    def get_autocorr_time(self, discard: int = 0, thin: int = 1, **kwargs: Any) -> np.ndarray:
        """Each parameter's autocorrelation time in stored steps. See `integrated_time`."""
        return thin * autocorr.integrated_time(self.get_chain(discard=discard, thin=thin), **kwargs)

    @hook
    def grow(self, ngrow: int, blobs: np.ndarray | None) -> None:
        """Make room for `ngrow` more steps, with blobs like these."""
        self._admit(blobs)
        for name in self._array_names():
            self._extend(name, self.iteration + ngrow)

    @hook
    def save_step(self, state: State, accepted: np.ndarray) -> None:
        """Store a step. `accepted` says, for each walker, whether its proposal was accepted."""
        self._check(state, accepted)
        self._append(one_row(state), accepted, state.random_state)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def __getstate__(self) -> dict[str, Any]:
        attributes = {name: value for name, value in vars(self).items() if name != "_buffers"}
        for name in vars(self).get("_buffers", ()):
            if isinstance(attributes[name], np.ndarray):
                attributes[name] = attributes[name][: self.iteration]
        return attributes

    @hook
    def _check(self, state: State, accepted: np.ndarray) -> None:
        self._check_blobs(state.blobs)
        walkers, dim = self.shape
        shapes = {
            "coords": (np.shape(state.coords), (walkers, dim)),
            "log_prob": (np.shape(state.log_prob), (walkers,)),
            "accepted": (np.shape(accepted), (walkers,)),
            "blobs": ((walkers if state.blobs is None else len(state.blobs),), (walkers,)),
        }
        for name, (found, expected) in shapes.items():
            if found != expected:
                raise ValueError(f"{name} has shape {found}, but this chain needs {expected}")

    @hook
    def _check_blobs(self, blobs: np.ndarray | None) -> None:
        has_blobs = self.has_blobs()
        if has_blobs != (blobs is not None) and (has_blobs or self.iteration > 0):
            stored, new = ("has", "none") if has_blobs else ("has no", "some")
            raise ValueError(
                f"inconsistent use of blobs: the stored chain {stored} blobs, but the new steps "
                f"have {new}. Return the same values as before, or reset the sampler"
            )

    # What a run uses, in place of `grow` and `save_step`, if those are not overridden.

    def _is_stock(self) -> bool:
        return is_stock(self, "grow", "save_step", "_check", "_check_blobs")

    @contextmanager
    def _running(self) -> Iterator[None]:
        """Spans a run that stores steps."""
        try:
            yield
        finally:
            if self._is_stock():
                for name in self._array_names():
                    self._trim(name)

    def _expect(self, steps: int, blobs: np.ndarray | None, is_certain: bool) -> None:
        """Hear that up to `steps` steps will come, or exactly so many if `is_certain`."""
        self._admit(blobs)
        arrays = {name: getattr(self, name) for name in self._array_names()}
        step_bytes = sum(np.empty(a.shape[1:], a.dtype).nbytes for a in arrays.values())
        if is_certain:
            require_memory(self.iteration + steps, step_bytes)
        for name, array in arrays.items():
            # The system gives memory only to the rows that are written; but objects start as None.
            if not array.dtype.hasobject:
                self._extend(name, self.iteration + min(steps, usable_memory() // 2 // step_bytes))

    def _room(self, steps: int, like: State) -> Rows:
        """Arrays for the engine to fill with up to `steps` steps, and then to `_append`."""
        chain, log_prob = self.chain[self.iteration :], self.log_prob[self.iteration :]
        steps = min(steps, len(chain) or steps, len(log_prob) or steps)
        if all(
            len(a) and a.dtype == like.coords.dtype and a.flags.carray for a in (chain, log_prob)
        ):
            return Rows(chain[:steps], log_prob[:steps])
        return scratch_rows(steps, like)

    def _append(self, rows: Rows, accepted: np.ndarray, random_state: Any) -> None:
        """`accepted` adds to the walkers' counts. An interrupt leaves all rows stored, or none."""
        start, stop = self.iteration, self.iteration + len(rows.chain)
        if stop > len(self.chain) or stop > len(self.log_prob):
            self._extend("chain", stop)
            self._extend("log_prob", stop)
        # NumPy skips the copy for rows that came from `_room`.
        self.chain[start:stop], self.log_prob[start:stop] = rows.chain, rows.log_prob
        if rows.blobs is not None:
            blobs = self._widen_blobs(rows.blobs)
            self._extend("blobs", stop)[start:stop] = blobs
        total = self.accepted + accepted
        self.accepted, self.random_state, self.iteration = total, random_state, stop

    def _read(self, name: str, rows: slice) -> np.ndarray | None:
        if getattr(self, "iteration", 0) <= 0:
            raise no_steps()
        if name == "blobs" and not self.has_blobs():
            return None
        return getattr(self, name)[: self.iteration][rows]

    def _array_names(self) -> tuple[str, ...]:
        return Rows._fields[: 2 if self.blobs is None else 3]

    def _admit(self, blobs: np.ndarray | None) -> None:
        self._check_blobs(blobs)
        if blobs is not None:
            self._widen_blobs(np.asarray(blobs)[None])

    def _widen_blobs(self, new: np.ndarray) -> np.ndarray:
        """Make the stored blobs able to hold the steps `new`, and return those in that form."""
        if self.blobs is None:
            self.blobs = new[:0].copy()
        if self.blobs.dtype != new.dtype or self.blobs.shape[1:] != new.shape[1:]:
            require_same_shape(self.blobs, new)
            stored = self.blobs[: self.iteration]
            widened, new = unify(stored, new, leading=2)
            if widened is not stored:
                self.blobs = widened
        return new

    def _extend(self, name: str, steps: int) -> np.ndarray:
        """Lengthen an array to at least `steps`, as a view of a buffer that grows geometrically."""
        array = getattr(self, name)
        if len(array) >= steps:
            return array
        buffer = self._buffer(name)
        if len(buffer) < steps:
            buffer = np.empty((max(steps, 2 * self.iteration), *array.shape[1:]), array.dtype)
            buffer[: self.iteration] = array[: self.iteration]
        return self._expose(name, buffer, steps)

    def _trim(self, name: str) -> None:
        if len(getattr(self, name)) > self.iteration:
            self._expose(name, self._buffer(name), self.iteration)

    def _buffer(self, name: str) -> np.ndarray:
        """The array behind `name`. Other libraries assign their own arrays to these attributes."""
        array = getattr(self, name)
        view, buffer = vars(self).get("_buffers", {}).get(name, (None, array))
        return buffer if view is array else array

    def _expose(self, name: str, buffer: np.ndarray, steps: int) -> np.ndarray:
        view = buffer[:steps]
        setattr(self, name, view)
        vars(self).setdefault("_buffers", {})[name] = view, buffer
        return view


def one_row(state: State) -> Rows:
    blobs = None if state.blobs is None else np.asarray(state.blobs)[None]
    return Rows(state.coords[None], np.asarray(state.log_prob)[None], blobs)


def scratch_rows(steps: int, like: State) -> Rows:
    steps = min(steps, 1 + _SCRATCH_BYTES // like.coords.nbytes)
    return Rows(*(np.empty((steps, *a.shape), a.dtype) for a in (like.coords, like.log_prob)))


def no_steps(cause: object = "the chain has no steps yet") -> AttributeError:
    """emcee raises AttributeError here, and libraries tell a fresh run by it."""
    return AttributeError(f"{cause}: run the sampler with store=True first")
