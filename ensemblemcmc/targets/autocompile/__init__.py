"""Compile a plain NumPy log density with Numba, or say which line prevents it.

The function's bytecode is interpreted over abstract values (`translator`), and each allowed
operation writes scalar loops (`scalars`, `arrays`, `indexing`, `calls`). Anything else is refused.
Where Python might raise or differ, the written code returns NaN: the caller must then evaluate
that point with the Python function. Start from `plan.analyse`; this module imports none of it.
"""

import math
from typing import NamedTuple

MINIMUM_EVALUATIONS = 10_000
"""No plan breaks even sooner, so a shorter run need not import `plan`."""

TOLERANCE = 1e-8


class Refusal(NamedTuple):
    """Why a function stays in Python. It prints as one line."""

    filename: str
    line: int
    reason: str

    def __str__(self) -> str:
        return f"{self.filename}, line {self.line}: {self.reason}"


def agrees(python_value: float, compiled_value: float) -> bool:
    """Whether two log densities differ by rounding at most. NaN agrees only with NaN."""
    if math.isnan(python_value):
        return math.isnan(compiled_value)
    return math.isclose(python_value, compiled_value, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
