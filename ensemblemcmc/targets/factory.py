"""Choose the `Target` for what a user passed."""

from typing import Any, Literal, TypeAlias

from numba.extending import is_jitted

from ensemblemcmc.targets.automatic import AutomaticTarget
from ensemblemcmc.targets.base import Target
from ensemblemcmc.targets.batched import BatchedLogDensity, BatchedTarget
from ensemblemcmc.targets.compiled import CompiledTarget
from ensemblemcmc.targets.python import PythonTarget

Compile: TypeAlias = bool | Literal["auto"]


def check_compile(compile: Any) -> None:
    if compile not in ("auto", True, False):
        raise ValueError(f'compile must be "auto", True or False, not {compile!r}')


def as_target(
    logdensity: Any, args: tuple[Any, ...] | list[Any] = (), compile: Compile = "auto"
) -> Target:
    check_compile(compile)
    if not callable(logdensity):
        raise TypeError(f"logdensity must be a function, not {type(logdensity).__name__}")
    if not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple, not {type(args).__name__}: write args=(value,)")
    if isinstance(logdensity, Target):
        return logdensity
    if isinstance(logdensity, BatchedLogDensity):
        return BatchedTarget(logdensity, tuple(args))
    if is_jitted(logdensity):
        return CompiledTarget(logdensity, tuple(args))
    if compile:
        return AutomaticTarget(logdensity, tuple(args), required=compile != "auto")
    return PythonTarget(logdensity, tuple(args))
