"""Keeps Ctrl-C and other handled signals out of code that would lose or mangle them."""

import inspect
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_SIGNALS = (
    signal.SIGINT,
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGALRM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGXCPU,
)
# Python discards exceptions raised in the weak-reference callbacks that h5py's objects trigger.
_FRAGILE_MODULES = ("ensemblemcmc.storage.", "h5py.", "weakref", "_weakrefset")


@contextmanager
def deferring_signals() -> Iterator[None]:
    """Postpone to the end of the block the handlers of signals that land in storage or h5py.

    A signal that lands in the caller's own code is handled at once, so a long block stays
    interruptible. As a decorator, it also covers the release of the function's h5py objects.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handlers: dict[int, Callable[[int, FrameType | None], Any]] = {
        number: handler for number in _SIGNALS if callable(handler := signal.getsignal(number))
    }
    pending: list[int] = []
    active = True

    def defer(number: int, frame: FrameType | None) -> None:
        if active and _is_fragile(frame):
            pending.append(number)
        else:
            handlers[number](number, frame)

    try:
        for number in handlers:
            signal.signal(number, defer)
        yield
    finally:
        try:
            # A generator that holds the block may be closed by another thread.
            if threading.current_thread() is threading.main_thread():
                # SIGINT comes last, so that Ctrl-C cannot cut the restoring short.
                for number, original in reversed(handlers.items()):
                    if signal.getsignal(number) is defer:
                        signal.signal(number, original)
        finally:
            active = False
        for number in dict.fromkeys(pending):
            # Given a frame of ours, an enclosing block postpones the signal again.
            handlers[number](number, inspect.currentframe())


def _is_fragile(frame: FrameType | None) -> bool:
    if frame is not None and frame.f_globals.get("__name__") == "contextlib":
        return True
    while frame is not None:
        if str(frame.f_globals.get("__name__")).startswith(_FRAGILE_MODULES):
            return True
        frame = frame.f_back
    return False
