"""Tables of library functions by their dotted names, which need no library to be imported."""

import sys
from collections.abc import Callable
from typing import Any

RESTATED: dict[str, Callable[..., Any]] = {}


def restates(*paths: str) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        RESTATED.update(dict.fromkeys(paths, function))
        return function

    return register


def lookup(table: dict[str, Any], thing: Any) -> Any:
    """The entry whose dotted name is this very object, among the modules already imported."""
    ending = f".{getattr(thing, '__name__', '')}"
    for path, entry in table.items():
        if path.endswith(ending) and _imported(path) is thing:
            return entry
    return None


def _imported(path: str) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(sys.modules.get(module), name, None)
