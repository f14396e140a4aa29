"""Compile a plain NumPy log density with Numba, or say which line prevents it.

The function's `bytecode` is interpreted over abstract `values` (`translator`, `frames`), and each
allowed operation writes scalar loops (`scalars`, `arrays`, `indexing`, `calls`). Anything else is
refused. Where Python might raise or differ, the written code gives the point up, and the caller
must evaluate it with the Python function. Start from `plan.analyse`.

This module imports none of that, so that a short run pays nothing.
"""

from typing import NamedTuple

MINIMUM_EVALUATIONS = 20_000
"""No plan breaks even sooner."""


class Refusal(NamedTuple):
    """Why a function stays in Python. It prints as one line."""

    filename: str
    line: int
    reason: str

    def __str__(self) -> str:
        return f"{self.filename}, line {self.line}: {self.reason}"
