"""The executor for an NVIDIA GPU. Its libraries are imported when one is made."""

from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ensemblemcmc.executors.base import Executor

if TYPE_CHECKING:
    from ensemblemcmc.executors.devices import Device

_INSTALL = (
    'pip install "ensemblemcmc[cuda]" (for CUDA 12: pip install "cupy-cuda12x[ctk]" '
    '"numba-cuda[cu12]")'
)


@dataclass(frozen=True)
class CUDAExecutor(Executor):
    """Keeps an ensemble on the current CUDA device, and sweeps it on CuPy's current stream.

    The target is a Numba function, which is compiled for the device, or a `BatchedLogDensity` whose
    batch function takes CuPy arrays. Either gets device copies of the NumPy arrays in `args`.
    States and draws hold CuPy arrays. Results differ from the CPU's by rounding.
    """

    def __post_init__(self) -> None:
        self.current_device()

    def current_device(self) -> "Device":
        try:
            from ensemblemcmc.executors.devices import current_device

            return current_device()
        except ImportError as error:
            raise ImportError(
                f"CUDAExecutor needs an NVIDIA GPU, CuPy and numba-cuda: {_INSTALL}. {error}"
            ) from error

    @property
    def array_module(self) -> ModuleType:
        return self.current_device().xp

    def to_host(self, values: Any) -> Any:
        return self.current_device().to_host(values)
