"""A Python target that is compiled once a run is long enough to repay it."""

from collections.abc import Callable
from typing import Any

from ensemblemcmc.targets.python import PythonTarget


class AutomaticTarget(PythonTarget):
    """With `required`, the function is compiled for the first run, or that run is refused."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], required: bool) -> None:
        super().__init__(function, args)
        self.required = required
