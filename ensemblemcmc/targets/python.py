"""A target that is any Python callable."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ensemblemcmc.compiling.callbacks import bind_python
from ensemblemcmc.targets.base import Batch, Evaluator, Target, as_real, new_row


class PythonTarget(Target):
    """Calls `function(position, *args)`, which may keep or edit the position that it is given."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...] = ()) -> None:
        self.function = function
        self.args = args

    def __call__(self, position: np.ndarray) -> Any:
        return as_real(self.function(position.copy(), *self.args))

    def evaluator(self, batch: Batch) -> Evaluator:
        function, args, positions, failed_row = self.function, self.args, batch.positions, new_row()
        # A memoryview stores a float in half the time that an array takes.
        values: Any = batch.values.data if batch.values.dtype == np.float64 else batch.values

        def evaluate(row: int, stop: int) -> int:
            try:
                # The range ends the loop, which spares the IndexError that ends an array's.
                for row, position in zip(range(row, stop), positions[row:stop].copy()):  # noqa: B020, B905
                    value = function(position, *args) if args else function(position)
                    values[row] = value if isinstance(value, float) else as_real(value)
            except Exception:
                failed_row[0] = row
                raise
            return 0

        return Evaluator(bind_python(evaluate), failed_row)
