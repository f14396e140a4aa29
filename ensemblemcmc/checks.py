"""Checks of scalar arguments, so that every part of the package words its refusals alike."""

import math
import numbers
import operator
from typing import Any

_LARGEST_COUNT = 2**63 - 1
_RELATIONS = {
    "above": operator.gt,
    "at_least": operator.ge,
    "below": operator.lt,
    "at_most": operator.le,
}


def whole_number(name: str, value: Any, minimum: int = 0) -> int:
    """`value` as an int. A float that is whole, such as 1e6, counts."""
    if type(value) is not int:
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a whole number, not {type(value).__name__}")
        if not float(value).is_integer():
            raise ValueError(f"{name} must be a whole number, got {value}")
        value = int(value)  # type: ignore[call-overload]
    if value < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {value}")
    if value > _LARGEST_COUNT:
        raise ValueError(f"{name} must be below 2**63, got {value}")
    return value


def finite_number(name: str, value: Any, **limits: float) -> None:
    """Raise unless `value` is `above`, `at_least`, `below` and `at_most` the limits given."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a real number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, got {value}")
    if not all(_RELATIONS[relation](value, limit) for relation, limit in limits.items()):
        wanted = (f"{relation.replace('_', ' ')} {limit}" for relation, limit in limits.items())
        raise ValueError(f"{name} must be {' and '.join(wanted)}, got {value}")
