"""A disk cache for compiled functions that is safe to share and never stale.

Numba's own cache misses edits to a callee in another file, and two processes that add
signatures at once can leave its index pointing at each other's code. This one stamps each entry
with all the source that it could depend on, and keeps no index.
"""

import contextlib
import functools
import hashlib
import pickle
import re
import sys
import time
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numba
import numba.cpython.hashing  # defines symbols that cached code may refer to
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

_IMPORT = re.compile(rb"^from (ensemblemcmc[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_ROOT = Path(__file__).parents[2]
_STARTED = time.time()


@functools.cache
def _source(module: str) -> bytes:
    path = _ROOT.joinpath(*module.split("."))
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    if not path.exists():
        return b""
    # After an upgrade, a process that is still running must not pass its old code off as the new.
    return path.read_bytes() + (uuid.uuid4().bytes if path.stat().st_ctime > _STARTED else b"")


@functools.cache
def _imports(module: str) -> list[str]:
    """What `module` imports from this package. Names that are not modules have no source."""
    found = []
    for parent, names in _IMPORT.findall(_source(module)):
        found += [parent, *(parent + b"." + name for name in re.findall(rb"\w+", names))]
    return [name.decode() for name in found]


def source_stamp(modules: Iterable[str]) -> bytes:
    """A digest of these modules of the package and of all that they import from it."""
    seen, waiting = set(), list(modules)
    while waiting:
        if (module := waiting.pop()) not in seen:
            seen.add(module)
            waiting += _imports(module)
    return hashlib.sha256(b"".join(map(_source, sorted(seen)))).digest()


class SourceCache(FunctionCache):
    """One file per signature, valid for as long as the source of `modules` is unchanged."""

    def __init__(self, function: Callable[..., Any], modules: Iterable[str]) -> None:
        super().__init__(function)
        self._function_name = f"{function.__module__}.{function.__qualname__}"
        self._stamp = source_stamp(modules)

    def _entry(self, signature: Any, codegen: Any) -> Path:
        versions = sys.version, numba.__version__, np.__version__
        key = repr((self._function_name, signature, codegen.magic_tuple(), versions))
        return Path(self.cache_path, hashlib.sha256(key.encode()).hexdigest()[:32] + ".nbc")

    def _header(self, payload: bytes) -> bytes:
        return hashlib.sha256(self._stamp + payload).hexdigest().encode()

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that it can compile, which takes longer than a short run."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def _load_overload(self, signature: Any, context: Any) -> Any:
        try:
            content = self._entry(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        header, _, payload = content.partition(b"\n")
        if header != self._header(payload):  # stale, or damaged
            return None
        return self._impl.rebuild(context, pickle.loads(payload))

    def _save_overload(self, signature: Any, result: Any) -> None:
        if not self._impl.check_cachable(result):
            return
        payload = dumps(self._impl.reduce(result))
        entry = self._entry(signature, result.codegen)
        partial = entry.with_suffix(f".{uuid.uuid4().hex}")
        with contextlib.suppress(OSError):  # a full disk costs the next run time, and no more
            try:
                partial.write_bytes(self._header(payload) + b"\n" + payload)
                partial.replace(entry)
            finally:
                partial.unlink(missing_ok=True)
