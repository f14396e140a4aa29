"""A move and a target, made ready for a device or refused with the reason."""

import contextlib
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from ensemblemcmc.ensemble.device import kernels
from ensemblemcmc.ensemble.device.workspace import (
    DEGENERATES,
    FAULT,
    NO_FAULT,
    OMITTED,
    Turn,
    Workspace,
)
from ensemblemcmc.ensemble.moves.base import BaseMove, KernelMove, Layout
from ensemblemcmc.ensemble.schedule import Address
from ensemblemcmc.executors.devices import Box, Device, Mirror
from ensemblemcmc.rng.keys import derive_key
from ensemblemcmc.targets.base import Target
from ensemblemcmc.targets.batched import BatchedTarget
from ensemblemcmc.targets.compiled import CompiledTarget
from ensemblemcmc.targets.numba_functions import builds_of

#: Stands for every turn when a kernel is compiled.
ANY_TURN = Turn(Address(derive_key(0), 0), 0, 0, 0)


class Proposer:
    """Queues a move's phases and its proposals."""

    def __init__(self, move: BaseMove, device: Device, work: Workspace, box: Box) -> None:
        name = type(move).__name__
        if not isinstance(move, KernelMove) or type(move).stages is not KernelMove.stages:
            raise TypeError(
                f"{name} cannot run on a GPU, which needs a KernelMove such as StretchMove(). "
                "Leave it out, or use another executor"
            )
        layout = Layout.of(work.walkers.positions, device.xp)
        propose, parameters, phases = move.kernel(layout)
        self.parameters = Mirror(device, parameters)
        self._lanes = max(layout.walkers, layout.dim**2)
        with _compiling(name):
            self._parameters = device.box(self.parameters.value)
            *self._phases, self._propose = (
                device.compile(kernel, box, self._parameters, ANY_TURN)
                for kernel in (*map(kernels.phase_kernel, phases), kernels.proposal_kernel(propose))
            )

    def __call__(self, box: Box, turn: Turn) -> None:
        for phase in self._phases:
            phase(self._lanes, box, self._parameters, turn)
        self._propose(turn.size, box, self._parameters, turn)


class Density(Protocol):
    args: Mirror
    nan_hint: str

    def __call__(self, box: Box, turn: Turn) -> bool:
        """Fill the batch's values. False if the device is known to have stopped."""


def new_density(target: Target, device: Device, work: Workspace, box: Box) -> Density:
    if isinstance(target, BatchedTarget):
        return _BatchFunction(target, device, work)
    if isinstance(target, CompiledTarget):
        return _DeviceFunction(target, device, box)
    raise TypeError(
        "a GPU cannot call a Python log density. Decorate it with numba.njit, or pass "
        "BatchedLogDensity(scalar, batch) with a batch function that takes CuPy arrays"
    )


class _DeviceFunction:
    """One thread for each walker. The host does not wait."""

    nan_hint = " On a GPU, an exception in the log density shows as NaN too."

    def __init__(self, target: CompiledTarget, device: Device, box: Box) -> None:
        self.args = Mirror(device, target.args)
        with _compiling(f"the log density {target.function.__name__}"):
            # All threads share them, so as scratch space they would give wrong densities.
            self._args = device.box(self.args.value, writable=False)
            kernel = kernels.density_kernel(target.function, builds_of(target.function))
            self._evaluate = device.compile(kernel, box, self._args, ANY_TURN)

    def __call__(self, box: Box, turn: Turn) -> bool:
        self._evaluate(turn.size, box, self._args, turn)
        return True


class _BatchFunction:
    """The host waits once for each group, to learn how many proposals are proper."""

    def __init__(self, target: BatchedTarget, device: Device, work: Workspace) -> None:
        self.args, self.nan_hint = Mirror(device, target.args), target.nan_hint
        self._function, self._device, self._work = target.function.batch, device, work

    def __call__(self, box: Box, turn: Turn) -> bool:
        status = self._device.to_host(self._work.sweep.status)
        if status[FAULT] != NO_FAULT:
            return False
        positions, values, owners = (array[: turn.size] for array in self._work.batch)
        degenerates = status[DEGENERATES + turn.group]
        if degenerates == 0:
            self._function(values, positions, *self.args.value)
        elif degenerates < turn.size:
            xp = self._device.xp
            proper = xp.flatnonzero(owners != OMITTED)
            packed = xp.full(len(proper), np.nan, values.dtype)
            self._function(packed, positions[proper], *self.args.value)
            values[proper] = packed
        return True


@contextlib.contextmanager
def _compiling(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise TypeError(
            f"{name} does not compile for a GPU. There, code may loop over arrays and call math, "
            "but may not create arrays or write to `args`, and large arrays must be arguments. "
            f"The cause: {error}"
        ) from error
