"""Python's object protocol: attributes, containers, and the binding of arguments."""

import functools
import inspect
import operator
import sys
import types
from typing import Any

from ensemblemcmc.targets.autocompile import arrays, calls, distributions, indexing, models, scalars
from ensemblemcmc.targets.autocompile.frontend import blank
from ensemblemcmc.targets.autocompile.inputs import Inputs
from ensemblemcmc.targets.autocompile.values import (
    BOOL,
    DTYPES,
    NONE,
    Array,
    Cursor,
    Density,
    Growing,
    Items,
    Known,
    Partial,
    Record,
    Scalar,
    Series,
    Unsupported,
    Value,
    describe,
    fixed,
    literal,
)
from ensemblemcmc.targets.autocompile.writer import Writer

SCIPY_STATS_NS = 15_000


def constant(thing: Any) -> Value:
    if type(thing) is tuple:
        return Items(tuple(map(constant, thing)))
    return literal(thing) if type(thing) in DTYPES else Known(thing)


def is_model(function: Any) -> bool:
    return function.__module__ in (models.__name__, distributions.__name__)


def is_library(function: Any) -> bool:
    return not is_model(function) and str(function.__module__).split(".")[0] in (
        "numpy", "scipy", "pandas", "random", "numba", "astropy",
    )  # fmt: skip


def model_global(function: Any, name: str) -> Value:
    return constant((function.__builtins__ | function.__globals__)[name])


def family(thing: Any) -> str | None:
    """The name of a distribution of `scipy.stats`, which only the user imports."""
    stats = sys.modules.get("scipy.stats")
    names = distributions.FAMILIES if stats else ()
    return next((name for name in names if thing is getattr(stats, name)), None)


def stand_in(inputs: Inputs, thing: Any) -> Value:
    """What to call in place of a library function or a callable object."""
    if model := calls.lookup(models.MODELS, thing):
        return Known(model)
    method = inspect.getattr_static(type(thing), "__call__", None)
    if type(method) is types.FunctionType and not is_library(method):
        return Partial(inputs.read(getattr, type(thing), "__call__"), (Known(thing),), {})
    owner = type(getattr(thing, "__self__", None)).__module__ + str(type(thing).__module__)
    reason = "draws random numbers" if "random" in owner else "is not compiled"
    raise Unsupported(f"calling {describe(Known(thing))} {reason}")


def bind(inputs: Inputs, function: Any, args: list[Value], kwargs: dict[str, Value]) -> list[Value]:
    """A value for each parameter. The code decides, because `__signature__` can say otherwise."""
    code = function.__code__
    if is_model(function):
        defaults, keywords = constant(function.__defaults__ or ()), {}
    else:
        inputs.read(getattr, function, "__code__")
        defaults = inputs.read(getattr, function, "__defaults__")
        given = inputs.read(getattr, function, "__kwdefaults__")
        keywords = {} if given == NONE else inputs.entries(given.object)
    shell = blank(code, {})
    shell.__defaults__ = () if defaults == NONE else unpack(inputs, defaults)
    shell.__kwdefaults__ = keywords
    signature = inspect.signature(shell)
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError as error:
        raise Unsupported(f"this call of {code.co_name} is not compiled: {error}") from error
    bound.apply_defaults()
    packs: dict[type, Any] = {tuple: Items, dict: Record}
    return [packs[type(v)](v) if type(v) in packs else v for v in bound.arguments.values()]


def attribute(translator: Any, value: Value, name: str) -> Value:
    w, inputs = translator.w, translator.inputs
    match value:
        case Array() if name in calls.ATTRIBUTES:
            return translator.call(Known(calls.ATTRIBUTES[name]), [value], {})
        case Array() if name in calls.METHODS:
            return Partial(Known(calls.METHODS[name]), (value,), {})
        case Growing() if name == "append":
            return Partial(Known(list.append), (value,), {})
        case Partial(function=Known(object=thing)) if family(thing):
            return _density(w, thing, name, value.args, value.kwargs)
        case Known(object=thing) if family(thing):
            return _density(w, thing, name, (), {})
        case Known(object=thing) if type(thing).__name__.endswith(("s_frozen", "e_frozen")):
            original = getattr(sys.modules.get("scipy.stats"), str(thing.dist.name), None)
            if family(original) and type(thing.dist) is type(original):
                args = unpack(inputs, inputs.read(getattr, thing, "args"))
                kwargs = inputs.entries(fixed(inputs.read(getattr, thing, "kwds")))
                return _density(w, original, name, args, kwargs)
        case Record() | Known(object=dict()) if name in ("keys", "values", "items"):
            fields = _fields(inputs, value)
            keys, values = tuple(map(constant, fields)), tuple(fields.values())
            pairs = tuple(map(Items, zip(keys, values, strict=True)))
            chosen = arrays.series(w, Items({"keys": keys, "values": values}.get(name, pairs)))
            return Partial(Known(iter), (chosen,), {})
        case Known(object=thing):
            found = inputs.attribute(thing, name)
            if isinstance(found, Known) and type(found.object) is property:
                return translator.call(Known(found.object.fget), [value], {})
            return found
    raise Unsupported(f"the attribute {name} of {describe(value)} is not compiled")


def _density(w: Writer, thing: Any, method: str, args: Any, kwargs: Any) -> Value:
    name = str(family(thing))
    plain = "pmf" if name in distributions.DISCRETE else "pdf"
    if method not in (plain, "log" + plain):
        raise Unsupported(f"{name}.{method} is not compiled")
    w.charge(python=SCIPY_STATS_NS)
    return Density(distributions.FAMILIES[name], tuple(args), kwargs, is_log=method != plain)


def _fields(inputs: Inputs, value: Value) -> dict[Any, Value]:
    if isinstance(value, Record):
        return value.fields
    if type(value.object) is not dict:
        raise Unsupported(f"{describe(value)} is not a plain dict")
    return inputs.entries(value.object)


def item(inputs: Inputs, value: Value, key: Value) -> Value:
    if isinstance(value, Known) and type(value.object) is dict and fixed(key) in value.object:
        return inputs.read(operator.getitem, value.object, fixed(key))
    return indexing.get(inputs.w, value, key)


def series(inputs: Inputs, value: Value) -> Series:
    match value:
        case Cursor():
            return value.series
        case Record() | Known(object=dict()):
            value = Items(tuple(map(constant, _fields(inputs, value))))
        case Known(object=tuple(fields)) if type(value.object).__iter__ is tuple.__iter__:
            value = Items(tuple(map(inputs.lift, fields)))
    return arrays.series(inputs.w, value)


def pack(values: list[Value], kind: type) -> Items:
    if any(isinstance(value, Series) and value.once for value in values):
        raise Unsupported("an iterator kept in a container is not compiled")
    return Items(tuple(values), kind)


def unpack(inputs: Inputs, value: Value, count: int | None = None) -> tuple[Value, ...]:
    source = series(inputs, value)
    if count is None or source.length.constant:
        if count not in (None, fixed(source.length)):
            raise Unsupported(f"{fixed(source.length)} values are unpacked into {count} names")
        count = fixed(source.length)
    arrays.same_length(inputs.w, source.length, literal(count))
    return tuple(source.item(literal(i)) for i in range(count))


def operate(w: Writer, symbol: str, a: Value, b: Value) -> Value:
    if symbol in ("==", "!=") and all(
        isinstance(v, Known) and type(v.object) is str for v in (a, b)
    ):
        return literal(scalars.OPERATORS[symbol](a.object, b.object))
    if symbol == "+" and isinstance(a, Items) and isinstance(b, Items) and a.kind is b.kind:
        return Items(a.items + b.items, a.kind)
    return arrays.operate(w, symbol, a, b)


def unary(w: Writer, function: Any, value: Value) -> Value:
    if function is operator.not_:
        return scalars.binary(w, "^", arrays.truth(w, value), literal(True))
    if function is operator.invert and isinstance(value, Array) and value.dtype == BOOL:
        return arrays.operate(w, "^", value, literal(True))
    if function in (operator.neg, operator.pos) and isinstance(value, Scalar | Array):
        template = "-{0}" if function is operator.neg else "+{0}"
        return arrays.elementwise(w, functools.partial(scalars.signed, w, template), value)
    raise Unsupported(f"this operator on {describe(value)} is not compiled")
