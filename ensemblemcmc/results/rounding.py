"""Writing estimates to the precision that their spread warrants, on any scale."""

import math

_PLAIN_EXPONENTS = range(-4, 7)
_MOST_DIGITS = 16


def rounded(value: float, spread: float, digits: int = 3) -> str:
    """`value` down to the place of the last of `digits` significant digits of `spread`."""
    if not (math.isfinite(value) and 0 < spread < math.inf):
        return f"{value:.6g}"
    last_place = _exponent(spread) - digits + 1
    leading = _exponent(max(abs(value), spread))
    last_place = max(last_place, leading - _MOST_DIGITS + 1)
    if leading in _PLAIN_EXPONENTS or last_place <= 0 < leading:
        return f"{value:z.{max(-last_place, 0)}f}"
    return f"{value / 10.0**leading:z.{leading - last_place}f}e{leading:+03d}"


def _exponent(magnitude: float) -> int:
    return math.floor(math.log10(magnitude))
