"""Classes that left emcee for other packages."""

import importlib
from typing import Any


def moved_class(package: str, name: str) -> type:
    """The class in its new home. If that is missing, only using the class is an error."""
    try:
        return getattr(importlib.import_module(package), name)
    except ImportError:

        def refuse(*args: Any, **kwargs: Any) -> None:
            raise ImportError(f"this class is now {package}.{name}: pip install {package}")

        return type(name, (), {"__init__": refuse})
