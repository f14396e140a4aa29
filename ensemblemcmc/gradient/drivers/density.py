"""The target as a compiled kernel sees it: through every transformation, behind one callback."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from ensemblemcmc.compiling.callbacks import Callback, bind, bind_python, call
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.compiling.system import heed_signals, new_alarm
from ensemblemcmc.gradient.drivers.base import Layers
from ensemblemcmc.gradient.transformations.base import BACKWARD, FORWARD, Link
from ensemblemcmc.gradient.transformations.bounded import Bounded
from ensemblemcmc.gradient.vectors import copy, taint
from ensemblemcmc.gradient.workspace import POSITION, VALUE, Point, Workspace, has_broken_gradient
from ensemblemcmc.targets.base import Batch, Target
from ensemblemcmc.targets.gradients.base import Differentiable
from ensemblemcmc.targets.outside import DOMAIN_ERRORS, Failure, Outside

Source = Differentiable | Target
T = TypeVar("T")
_MOST_LAYERS = 3  # a preconditioner, the user's transformation, and bounds


class Meters(NamedTuple):
    """What a call leaves behind, besides the trial point."""

    log_jacobian: np.ndarray
    evaluations: np.ndarray  # a running count
    broken: np.ndarray  # a position whose gradient is broken, or NaN


class Density:
    """`callback(VALUE)` evaluates `work.trial`. Only layers that change are bound again."""

    def __init__(self, source: Source, work: Workspace) -> None:
        trial, dim, has_gradient = work.trial, len(work.noise), isinstance(source, Differentiable)
        self._trial, self._image, self._limits = trial, work.image, work.limits
        if isinstance(source, Differentiable):
            self._target = source.evaluator(*self._image)
        else:
            batch = Batch(self._image.position[None], work.image.value, np.zeros(1, np.int64))
            self._target = source.evaluator(batch).callback
        self.meters = Meters(np.zeros(1), np.zeros(1, np.int64), np.zeros(dim))
        self._between = np.zeros((_MOST_LAYERS - 1, 2, dim))
        self._layers: Layers = ()
        self._callbacks: list[Callback] = []
        self._handles = np.zeros(_MOST_LAYERS, np.int64)
        self._data = self._handles, has_gradient, trial, work.image, work.current.value, self.meters
        self._is_compiled = source.is_compiled
        self._guard = _Guard(self._target, work.image)
        self.callback = self._calling(self._target)

    def forgiving(self, work: Callable[[Callback], T], outside: Outside) -> T:
        """Do `work(callback)`, which must be repeatable, with NaN for the target's domain errors.

        Only the interpreter can catch them, so a compiled target is first tried without it.
        """
        if self._is_compiled:
            with suppress(*DOMAIN_ERRORS):
                return work(self.callback)
        self._guard.outside = outside
        return work(self._guarded)

    @cached_property
    def _guarded(self) -> Callback:
        return self._calling(bind_python(self._guard))

    def _calling(self, target: Callback) -> Callback:
        callback = bind(_evaluate, target.handle, *self._data, new_alarm())
        callback.keep_alive(target)
        return callback

    def use(self, layers: Layers) -> None:
        if len(layers) != len(self._layers):
            self._layers, self._callbacks = (), []
        sides = [self._trial[:2], *self._between[: len(layers) - 1], self._image[:2]]
        self._callbacks = [
            self._callbacks[i]
            if self._layers and layer is self._layers[i]
            else layer.callback(Link._make([*sides[i], *sides[i + 1], self.meters.log_jacobian]))
            for i, layer in enumerate(layers)
        ]
        self._layers = layers
        if isinstance(box := layers[-1], Bounded):
            self._limits[:] = box.bounds.lower, box.bounds.upper
        self._handles[:] = 0
        self._handles[: len(layers)] = [callback.handle for callback in self._callbacks]


class _Guard:
    outside: Outside

    def __init__(self, target: Callback, image: Point) -> None:
        self._target, self._image = target, image

    def __call__(self, start: int, stop: int) -> int:
        position = self._image.position.copy()
        try:
            self._target(start, stop)
        except DOMAIN_ERRORS as error:
            self._image.value[0] = np.nan
            self.outside.forgive(Failure.of(position, error))
        return 0


@jitable
def _evaluate(
    request: int,
    _: int,
    target: int,
    layers: np.ndarray,
    has_gradient: bool,
    trial: Point,
    image: Point,
    current_value: np.ndarray,
    meters: Meters,
    alarm: np.ndarray,
) -> int:
    meters.log_jacobian[0] = 0.0
    for i in range(_MOST_LAYERS):
        if layers[i]:
            call(layers[i], FORWARD, 0)
    if request == POSITION:
        return 0
    if request == VALUE:
        if 0 * meters.log_jacobian[0] + taint(image.position) != 0:  # the target never sees NaN
            trial.value[0] = -np.inf
            return 0
        call(target, 0, 1)
        meters.evaluations[0] += 1
        heed_signals(alarm)
        trial.value[0] = image.value[0] + meters.log_jacobian[0]
    if has_gradient:
        for i in range(_MOST_LAYERS - 1, -1, -1):
            if layers[i]:
                call(layers[i], BACKWARD, 0)
        if request == VALUE and has_broken_gradient(trial, current_value[0]):
            copy(meters.broken, image.position)
    return 0
