"""The table of element-wise operations: how each is computed, and its partial derivatives."""

import importlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    if reflected:
        return lambda self, other: self.apply(name, other, self)
    return lambda self, *other: self.apply(name, self, *other)


class Symbol:
    """A value on which operators and ufuncs become `apply`. `==` still compares identities."""

    __slots__ = ()

    def apply(self, name: str, *operands: Any) -> Any:
        raise NotImplementedError

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> Any:
        return self.apply(ufunc.__name__, *operands)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __neg__, __abs__, __pow__ = _operator("negative"), _operator("absolute"), _operator("power")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __and__, __or__ = _operator("logical_and"), _operator("logical_or")


def call(name: str, first: Symbol, *others: Any) -> Any:
    return first.apply(name, first, *others)


def where(condition: Symbol, a: Any, b: Any) -> Any:
    return call("where", condition, a, b)


def reference(name: str) -> Any:
    """The function of NumPy or SciPy that an operation stands for, if any."""
    if name.startswith("_"):
        return None
    return getattr(np, name, None) or getattr(importlib.import_module("scipy.special"), name)


class Rule(NamedTuple):
    #: A formula in other operations, the name of a function of C or SciPy, or None for an
    #: instruction that `lanes` knows.
    value: Callable[..., Any] | str | None = None
    #: From the result and the operands, the derivative by each operand. None means zero.
    partials: Callable[..., Any] | None = None


def _log1p(x: Any) -> Any:
    lost = (x - (1 + x - 1)) * (1 / (1 + x))  # to first order, what rounding 1 + x costs
    return np.log(1 + x) + where(np.isnan(lost), 0, lost)


def _odds(a: Any, b: Any) -> Any:
    """The smaller of exp(a) and exp(b) over the larger, even if both are zero or infinite."""
    return np.exp(where(np.equal(a, b), 0, -abs(a - b)))


def _softplus_excess(a: Any, b: Any) -> Any:
    """What log(exp(a) + exp(b)) adds to the larger of a and b."""
    return call("_log1p_of_fraction", _odds(a, b))


def _shares(a: Any, b: Any) -> tuple[Any, Any]:
    """exp(a) and exp(b) as fractions of their sum."""
    larger = 1 / (1 + _odds(a, b))
    smaller = _odds(a, b) * larger
    return where(a >= b, larger, smaller), where(a >= b, smaller, larger)


def _first_wins(wins: Any, a: Any, b: Any) -> tuple[Any, Any]:
    share = where(np.equal(a, b), 0.5, wins)
    return share, 1 - share


def _remainder(a: Any, b: Any) -> Any:
    rest = np.fmod(a, b)
    return where(np.not_equal(rest, 0) & np.not_equal(rest < 0, b < 0), rest + b, rest)


def _times_log(logarithm: Any, shift: float) -> Rule:
    return Rule(
        lambda a, b: where(np.equal(a, 0) & np.equal(b, b), 0, a * logarithm(b)),
        lambda y, a, b: (logarithm(b), call("_scale", a, 1 / (shift + b))),
    )


def _psi(x: Any) -> Any:
    return call("psi", x)


LN2, LN10, ROOT_PI, ROOT_2 = math.log(2), math.log(10), math.sqrt(math.pi), math.sqrt(2)
COMPARISONS = {
    "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=",
    "equal": "==", "not_equal": "!=",
}  # fmt: skip
PREDICATES = {
    **dict.fromkeys((*COMPARISONS, "logical_and", "logical_or"), Rule()),
    "logical_not": Rule(lambda x: np.equal(x, 0)),
    "logical_xor": Rule(lambda a, b: np.not_equal(np.equal(a, 0), np.equal(b, 0))),
    "isnan": Rule(lambda x: np.not_equal(x, x)),
    "isinf": Rule(lambda x: np.equal(abs(x), np.inf)),
    "isfinite": Rule(lambda x: abs(x) < np.inf),
}
RULES: dict[str, Rule] = {
    **PREDICATES,
    **dict.fromkeys(("floor", "ceil", "trunc", "rint"), Rule()),
    "sign": Rule(lambda x: where(x > 0, 1, where(x < 0, -1, x))),
    "add": Rule(None, lambda y, a, b: (1, 1)),
    "subtract": Rule(None, lambda y, a, b: (1, -1)),
    "multiply": Rule(None, lambda y, a, b: (b, a)),
    "divide": Rule(None, lambda y, a, b: (1 / b, y * -(1 / b))),
    "negative": Rule(None, lambda y, x: -1),
    "positive": Rule(lambda x: x, lambda y, x: 1),
    "absolute": Rule(None, lambda y, x: np.sign(x)),
    "fabs": Rule(abs, lambda y, x: np.sign(x)),
    "square": Rule(lambda x: x * x, lambda y, x: 2 * x),
    "reciprocal": Rule(lambda x: 1 / x, lambda y, x: -y * y),
    "sqrt": Rule(None, lambda y, x: 0.5 / y),
    "cbrt": Rule("cbrt", lambda y, x: 1 / (3 * y * y)),
    "power": Rule(
        "pow", lambda y, a, b: (call("_scale", b, a ** (b - 1)), call("_scale", y, np.log(a)))
    ),
    "fmod": Rule("fmod", lambda y, a, b: (1, np.rint((y - a) / b))),
    "remainder": Rule(_remainder, lambda y, a, b: (1, np.rint((y - a) / b))),
    "floor_divide": Rule(lambda a, b: np.rint((a - _remainder(a, b)) / b)),
    "hypot": Rule("hypot", lambda y, a, b: (a / y, b / y)),
    "exp": Rule(None, lambda y, x: y),
    "exp2": Rule("exp2", lambda y, x: LN2 * y),
    "expm1": Rule("expm1", lambda y, x: np.exp(x)),
    "log": Rule(None, lambda y, x: 1 / x),
    "log2": Rule(lambda x: np.log(x) / LN2, lambda y, x: 1 / (LN2 * x)),
    "log10": Rule(lambda x: np.log(x) / LN10, lambda y, x: 1 / (LN10 * x)),
    "log1p": Rule(_log1p, lambda y, x: 1 / (1 + x)),
    "logaddexp": Rule(
        lambda a, b: where(a >= b, a, b) + _softplus_excess(a, b), lambda y, a, b: _shares(a, b)
    ),
    "deg2rad": Rule(lambda x: x * (np.pi / 180), lambda y, x: np.pi / 180),
    "rad2deg": Rule(lambda x: x * (180 / np.pi), lambda y, x: 180 / np.pi),
    "sin": Rule("sin", lambda y, x: np.cos(x)),
    "cos": Rule("cos", lambda y, x: -np.sin(x)),
    "tan": Rule("tan", lambda y, x: 1 + y * y),
    "arcsin": Rule("asin", lambda y, x: 1 / np.sqrt((1 - x) * (1 + x))),
    "arccos": Rule("acos", lambda y, x: -1 / np.sqrt((1 - x) * (1 + x))),
    "arctan": Rule("atan", lambda y, x: 1 / (1 + x * x)),
    "arctan2": Rule("atan2", lambda y, a, b: (b / (a * a + b * b), -a / (a * a + b * b))),
    "sinh": Rule("sinh", lambda y, x: np.cosh(x)),
    "cosh": Rule("cosh", lambda y, x: np.sinh(x)),
    "tanh": Rule("tanh", lambda y, x: (1 - y) * (1 + y)),
    "arcsinh": Rule("asinh", lambda y, x: 1 / np.hypot(x, 1)),
    "arccosh": Rule("acosh", lambda y, x: 1 / np.sqrt((x - 1) * (x + 1))),
    "arctanh": Rule("atanh", lambda y, x: 1 / ((1 - x) * (1 + x))),
    "maximum": Rule(
        lambda a, b: where((a > b) | np.isnan(a), a, b), lambda y, a, b: _first_wins(a > b, a, b)
    ),
    "minimum": Rule(
        lambda a, b: where((a < b) | np.isnan(a), a, b), lambda y, a, b: _first_wins(a < b, a, b)
    ),
    "fmax": Rule(
        lambda a, b: where((a > b) | np.isnan(b), a, b),
        lambda y, a, b: _first_wins((a > b) | np.isnan(b), a, b),
    ),
    "fmin": Rule(
        lambda a, b: where((a < b) | np.isnan(b), a, b),
        lambda y, a, b: _first_wins((a < b) | np.isnan(b), a, b),
    ),
    "where": Rule(None, lambda y, c, a, b: (None, np.not_equal(c, 0), np.equal(c, 0))),
    "expit": Rule(lambda x: _shares(x, 0)[0], lambda y, x: y * _shares(x, 0)[1]),
    "log_expit": Rule(
        lambda x: where(x >= 0, 0, x) - _softplus_excess(x, 0), lambda y, x: _shares(x, 0)[1]
    ),
    "logit": Rule("scipy.logit", lambda y, x: 1 / (x * (1 - x))),
    "xlogy": _times_log(np.log, 0),
    "xlog1py": _times_log(np.log1p, 1),
    "gamma": Rule("tgamma", lambda y, x: y * _psi(x)),
    "gammaln": Rule("scipy.gammaln", lambda y, x: _psi(x)),
    "psi": Rule("scipy.psi"),  # serves the rules above; a user's call is not traced
    "betaln": Rule("scipy.betaln", lambda y, a, b: (_psi(a) - _psi(a + b), _psi(b) - _psi(a + b))),
    "erf": Rule("erf", lambda y, x: 2 / ROOT_PI * np.exp(-x * x)),
    "erfc": Rule("erfc", lambda y, x: -2 / ROOT_PI * np.exp(-x * x)),
    "erfcx": Rule("scipy.erfcx", lambda y, x: 2 * x * y - 2 / ROOT_PI),
    "erfinv": Rule("scipy.erfinv", lambda y, x: ROOT_PI / 2 * np.exp(y * y)),
    "ndtr": Rule("scipy.ndtr", lambda y, x: np.exp(-0.5 * x * x) / (ROOT_2 * ROOT_PI)),
    "log_ndtr": Rule("scipy.log_ndtr", lambda y, x: ROOT_2 / ROOT_PI / call("erfcx", -x / ROOT_2)),
    "ndtri": Rule("scipy.ndtri", lambda y, x: ROOT_2 * ROOT_PI * np.exp(0.5 * y * y)),
    "i0e": Rule("scipy.i0e", lambda y, x: call("i1e", x) - np.sign(x) * y),
    "i1e": Rule(
        "scipy.i1e",
        lambda y, x: where(np.equal(x, 0), 0.5, call("i0e", x) - y * (np.sign(x) + 1 / x)),
    ),
    # A product in which a first factor of zero wins, so that a value that was not chosen cannot
    # spoil the gradient with its NaN.
    "_scale": Rule(lambda a, b: where(np.equal(a, 0), 0, a * b)),
    # A choice whose other side is not finite, where nobody reads the gradient.
    "_guard": Rule(where, lambda y, c, a, b: (None, 1, None)),
    "_log1p_of_fraction": Rule(),  # from 0 to 1; serves formulas only
    "_detach": Rule(lambda x: x),
}
