"""The element-wise functions of NumPy, SciPy and `math`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ensemblemcmc.targets.autocompile import scalars
from ensemblemcmc.targets.autocompile.arrays import elementwise
from ensemblemcmc.targets.autocompile.builtin_calls import (
    PRIMITIVE,
    Rule,
    as_float,
    logical,
    single,
)
from ensemblemcmc.targets.autocompile.values import (
    BOOL,
    FLOAT,
    NUMBER,
    QUIET,
    Scalar,
    Unsupported,
    Value,
    fixed,
    literal,
)
from ensemblemcmc.targets.autocompile.writer import Writer


def _ufunc(count: int, operation: Callable[..., Scalar], *settings: Any) -> Rule:
    def rule(w: Writer, *operands: Value) -> Value:
        if len(operands) != count:
            raise Unsupported("this number of arguments is not compiled")
        return elementwise(w, partial(operation, w, *settings), *operands)

    return rule


def formula(template: str, dtype: int = FLOAT) -> Rule:
    return _ufunc(1 + ("{1}" in template), scalars.formula, template, dtype)


def _math(rule: Rule, w: Writer, *operands: Value) -> Scalar:
    """The `math` module raises where NumPy gives inf or NaN."""
    result = rule(w, *map(single, operands))
    if result.dtype == FLOAT:
        w.require(f"math.isfinite({result.code})")
    return result


def _rounded(w: Writer, name: str, a: Scalar) -> Scalar:
    if a.dtype != FLOAT:
        raise Unsupported("rounding an integer depends on the version of NumPy")
    return w.let(f"np.{name}({a.code})", FLOAT)


def _whole_number(name: str, w: Writer, a: Value, /) -> Scalar:
    """`math.floor`, `math.ceil` or `round`, which give integers."""
    return scalars.truncate(
        w, a if single(a).dtype < NUMBER else w.let(f"np.{name}({a.code})", FLOAT)
    )


def _errstate(w: Writer, **modes: Value) -> Value:
    if not {"ignore", "warn"}.issuperset(map(fixed, modes.values())):
        raise Unsupported("np.errstate is compiled only where it ignores errors or warns of them")
    return QUIET


_ANGULAR = ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
_IN_MATH = {n: n for n in ("exp", "expm1", "log", "log1p", "log2", "log10", "sqrt", *_ANGULAR)}
_IN_MATH |= {"arc" + name: "a" + name for name in _ANGULAR}
_FORMULAS = {
    **{f"numpy.{name}": f"math.{twin}({{0}})" for name, twin in _IN_MATH.items()},
    "numpy.hypot": "math.hypot({0}, {1})",
    "numpy.cbrt": "np.cbrt({0})",
    "numpy.fabs": "abs({0})",
    "numpy.exp2": "math.pow(2.0, {0})",
    "numpy.logaddexp": "np.logaddexp({0}, {1})",
    **dict.fromkeys(["numpy.radians", "numpy.deg2rad"], "{0} * (np.pi / 180)"),
    **dict.fromkeys(["numpy.degrees", "numpy.rad2deg"], "{0} * (180 / np.pi)"),
    "scipy.special.erf": "math.erf({0})",
    "scipy.special.expit": "1 / (1 + math.exp(-{0}))",
    "scipy.special.logit": "math.log({0} / (1 - {0}))",
    "scipy.special.gammaln": "select({0} == -inf, {0}, math.lgamma({0}))",
    "scipy.special.xlogy": "select(({0} == 0) & ({1} == {1}), 0.0, {0} * math.log({1}))",
    "scipy.special.xlog1py": "select(({0} == 0) & ({1} == {1}), 0.0, {0} * math.log1p({1}))",
}
_MATH = [*_IN_MATH.values(), "erf", "erfc", "lgamma", "gamma", "fabs"]
_TESTS = ["isfinite", "isinf", "isnan"]
_UFUNCS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "**"}
_UFUNCS |= {"remainder": "%", "floor_divide": "//", "equal": "==", "not_equal": "!="}
_UFUNCS |= {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
_SPECIAL = ["gammaln", "xlogy", "xlog1py"]

RULES: dict[str, Rule] = {
    **{path: formula(template) for path, template in _FORMULAS.items()},
    **{f"math.{n}": partial(_math, formula(f"math.{n}({{0}})")) for n in _MATH},
    **{f"math.{n}": partial(_math, formula(f"math.{n}({{0}}, {{1}})")) for n in ("pow", "hypot")},
    "math.atan2": partial(_math, _ufunc(2, scalars.angle)),
    "numpy.arctan2": _ufunc(2, scalars.angle),
    **{f"math.{n}": partial(_math, formula(f"math.{n}({{0}})", BOOL)) for n in _TESTS},
    **{f"numpy.{n}": formula(f"math.{n}({{0}})", BOOL) for n in _TESTS},
    **{f"numpy.{n}": _ufunc(2, scalars.binary, symbol) for n, symbol in _UFUNCS.items()},
    **{f"numpy.{n}": _ufunc(1, _rounded, n) for n in ("floor", "ceil", "rint", "sign")},
    "numpy.absolute": _ufunc(1, scalars.signed, "abs({0})"),
    "numpy.negative": _ufunc(1, scalars.signed, "-{0}"),
    "numpy.square": _ufunc(1, lambda w, a: scalars.binary(w, "*", a, a)),
    "numpy.minimum": _ufunc(2, scalars.extreme, "<"),
    "numpy.maximum": _ufunc(2, scalars.extreme, ">"),
    "numpy.logical_and": _ufunc(2, logical, "&"),
    "numpy.logical_or": _ufunc(2, logical, "|"),
    "numpy.logical_not": _ufunc(1, logical, "^", literal(True)),
    "numpy.errstate": _errstate,
    "numpy.float64": as_float,
    **{PRIMITIVE + n: formula(_FORMULAS["scipy.special." + n]) for n in _SPECIAL},
    PRIMITIVE + "plain_erfc": formula("math.erfc({0})"),
    PRIMITIVE + "plain_gamma": formula("math.gamma({0})"),
    "math.floor": partial(_whole_number, "floor"),
    "math.ceil": partial(_whole_number, "ceil"),
    "builtins.round": partial(_whole_number, "rint"),
}
