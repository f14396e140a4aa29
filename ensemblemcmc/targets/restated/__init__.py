"""Library functions restated in a small part of NumPy, for `autocompile` and `gradients.tracing`.

The first translates them and the second calls them on tracers. They never run on plain arrays.
"""

from typing import Any

from ensemblemcmc.targets.restated import arithmetic, arranging, linalg, special
from ensemblemcmc.targets.restated.registry import RESTATED, lookup

__all__ = ["RESTATED", "arithmetic", "arranging", "is_restated", "linalg", "lookup", "special"]


def is_restated(function: Any) -> bool:
    return str(getattr(function, "__module__", "")).startswith(f"{__name__}.")
