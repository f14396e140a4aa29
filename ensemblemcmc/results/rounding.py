"""Writing estimates to the precision that their spread warrants, on any scale."""

import math

_PLAIN_EXPONENTS = range(-4, 7)
_MOST_DIGITS = 16


def exponent(magnitude: float) -> int:
    """The power of ten of the leading digit."""
    return math.floor(math.log10(magnitude))


def rounded(value: float, spread: float, digits: int = 3) -> str:
    """`value` down to the place of the last of `digits` significant digits of `spread`."""
    if not (math.isfinite(value) and 0 < spread < math.inf):
        return f"{value:.10g}"
    power, decimals = _notation(value, spread, digits)
    return f"{value / 10.0**power:z.{decimals}f}{f'e{power:+03d}' if power else ''}"


def interval(low: float, middle: float, high: float) -> str:
    """An estimate with its distances to the ends of an interval, as Matplotlib's mathematics."""
    if not (spread := min(middle - low, high - middle) or high - low):
        return rounded(middle, 0)
    power, decimals = _notation(middle, spread, digits=2)
    centre, below, above = (
        f"{value / 10.0**power:z.{decimals}f}" for value in (middle, middle - low, high - middle)
    )
    scale = rf"\times 10^{{{power}}}" if power else ""
    return f"${centre}_{{-{below}}}^{{+{above}}}{scale}$"


def _notation(value: float, spread: float, digits: int) -> tuple[int, int]:
    """The power of ten to factor out, and the decimals to keep of what remains."""
    leading = exponent(max(abs(value), spread))
    last_place = max(exponent(spread) - digits + 1, leading - _MOST_DIGITS + 1)
    if leading in _PLAIN_EXPONENTS or last_place <= 0 < leading:
        return 0, max(-last_place, 0)
    return leading, leading - last_place
