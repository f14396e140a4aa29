"""Call a density once for each way through its branches, and join the results in one graph."""

import sys
import traceback
from collections.abc import Iterable
from types import FrameType
from typing import Any

import numpy as np

from ensemblemcmc.targets.gradients.tracing.graph import Graph, Node
from ensemblemcmc.targets.gradients.tracing.library import ufunc_method
from ensemblemcmc.targets.gradients.tracing.substitution import Substitution, is_library
from ensemblemcmc.targets.gradients.tracing.tracer import Recorder, Tracer, Untraceable
from ensemblemcmc.targets.gradients.tracing.wrappers import wrapped_ufunc

MOST_PATHS = 300  # a guard that returns -inf adds one
MOST_FORMULAS = 16  # all are computed at every point


class Refusal(Exception):
    """Why a density has no traced gradient, with the line at fault if there is one."""


class Paths:
    """`result` is the log density, or NaN on the paths that `gaps` describe."""

    def __init__(self, function: Any, args: tuple[Any, ...], dim: int) -> None:
        self._function, self._args, self._graph = function, args, Graph(dim)
        self._count, self._branch = 0, ""
        self._formulas: set[Node] = set()
        self.gaps: list[str] = []
        self.errors: list[str] = []
        self.result = self._follow({})

    def _follow(self, given: dict[Node, bool]) -> Node:
        """The density where the conditions have these values. New conditions start out true."""
        taken = dict(given)
        result = self._call(taken)
        self._count += 1
        if not result.is_constant:
            self._formulas.add(result)
        while len(taken) > len(given):
            if (
                self._count + len(taken) - len(given) > MOST_PATHS
                or len(self._formulas) > MOST_FORMULAS
            ):
                raise Refusal(f"{self._branch}too many branches depend on parameters; use np.where")
            condition, _ = taken.popitem()
            result = _choose(condition, result, self._follow(taken | {condition: False}))
        return result

    def _call(self, taken: dict[Node, bool]) -> Node:
        recorder = Recorder(self._graph)

        def decide(condition: Node) -> bool:
            self._branch = _line(traceback.walk_stack(sys._getframe()))
            if len(taken) > MOST_PATHS:
                recorder.refuse("a loop runs for as long as the parameters say")
            return taken.setdefault(condition, True)

        recorder.substitute = substitute = Substitution(recorder)
        recorder.decide = decide
        recorder.ufunc_method, recorder.wrapped_ufunc = ufunc_method, wrapped_ufunc
        position = Tracer(recorder, self._graph.position)
        try:
            result = recorder.lift(substitute(self._function)(position, *substitute(self._args)))
            if recorder.refusal:
                raise recorder.refusal
            recorder.check_replaced()
            node = recorder.node(result.item())
        except (Exception, Untraceable) as error:
            line = _line(reversed(list(traceback.walk_tb(error.__traceback__))))
            if isinstance(error, Untraceable):
                self.gaps.append(f"{line}{error}")
            else:  # perhaps the density's own way to refuse a point
                text = str(error).partition("\n")[0]
                self.errors.append(f"{line}tracing raised {type(error).__name__} ({text})")
            return self._graph.constant(np.nan)
        if not recorder.requirements:
            return node
        failures = sum(map(np.logical_not, dict.fromkeys(recorder.requirements)), self._graph.zero)
        return _choose(failures < 1, node, self._graph.constant(np.nan))


def _choose(condition: Node, a: Node, b: Node) -> Node:
    if a is b:
        return a
    if a.is_constant and not np.isfinite(a.detail):
        return condition.apply("_guard", np.logical_not(condition), b, a)
    is_guard = b.is_constant and not np.isfinite(b.detail)
    return condition.apply("_guard" if is_guard else "where", condition, a, b)


def _line(frames: Iterable[tuple[FrameType, int]]) -> str:
    """The first of these lines that is the user's, as the start of a message."""
    for frame, line in frames:
        module = str(frame.f_globals.get("__name__"))
        if not is_library(module) and not module.startswith("ensemblemcmc.targets"):
            return f"{frame.f_code.co_filename}, line {line}: "
    return ""
