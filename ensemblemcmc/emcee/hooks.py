"""Tells the methods that a fast path stands in for from those that a user has replaced."""

from collections.abc import Callable
from typing import Any, TypeVar

Method = TypeVar("Method", bound=Callable[..., Any])

_HOOKS: set[Callable[..., Any]] = set()


def hook(method: Method) -> Method:
    """Mark a method that a run need not call, unless it is replaced."""
    _HOOKS.add(method)
    return method


def is_stock(owner: object, *names: str) -> bool:
    """Whether all these hooks are ours: not overridden, nor patched on the class or the object."""
    return all(getattr(getattr(owner, name, None), "__func__", None) in _HOOKS for name in names)
