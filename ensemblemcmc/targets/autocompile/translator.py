"""Calls: library functions by their rules, and all others by writing their bodies in place."""

import inspect
import types
from typing import Any

from ensemblemcmc.targets.autocompile import arrays, calls, objects
from ensemblemcmc.targets.autocompile.frames import Frame
from ensemblemcmc.targets.autocompile.inputs import Inputs
from ensemblemcmc.targets.autocompile.values import (
    NONE,
    Density,
    Function,
    Items,
    Known,
    Partial,
    Record,
    Unsupported,
    Value,
    constant,
    describe,
)
from ensemblemcmc.targets.autocompile.writer import Writer
from ensemblemcmc.targets.restated import RESTATED, arithmetic, distributions, is_restated, lookup

DEEPEST = 24
SCIPY_STATS_NS = 20_000
_INSTANCES = {"scipy.interpolate.interp1d": arithmetic.interp1d}  # what calling one does
_LIBRARIES = {"astropy", "logging", "numba", "numpy", "pandas", "random", "scipy"}


def _is_users(function: object) -> bool:
    """Whether to read a function's body. In a library's, a refusal would name no useful line."""
    is_python = type(function) is types.FunctionType
    return is_python and str(function.__module__).partition(".")[0] not in _LIBRARIES


class Translator:
    """One translation: the source so far, the inputs found, and the user's line being read."""

    def __init__(self, w: Writer, location: tuple[str, int]) -> None:
        self.w, self.inputs, self.location = w, Inputs(w), location
        self._stack: list[types.CodeType] = []

    def call(self, callee: Value, args: list[Value], kwargs: dict[str, Value]) -> Value:
        match callee:
            case Partial():
                return self.call(callee.function, [*callee.args, *args], callee.kwargs | kwargs)
            case Density(method=str()):
                return self._density(callee, [*args, *callee.args], callee.kwargs | kwargs)
            case Function():
                return self._inline(callee, args, kwargs)
            case Known(object=thing):
                if rule := lookup(calls.RULES, thing):
                    return calls.apply(rule, describe(callee), self.w, args, kwargs)
                if rule := objects.rule_for(thing):
                    return calls.apply(rule, describe(callee), self.inputs, args, kwargs)
                if family := distributions.family_of(thing):
                    return Density(family, tuple(args), kwargs)
                return self.call(self._stand_in(thing), args, kwargs)
        raise Unsupported(f"calling {describe(callee)} is not compiled")

    def _stand_in(self, thing: Any) -> Value:
        """What to call in place of a function or a callable object."""
        thing = lookup(RESTATED, thing) or thing
        if is_restated(thing):
            given = {name: constant(value) for name, value in (thing.__kwdefaults__ or {}).items()}
            keywords = Record(given, self.w.forks)
            return Function(thing.__code__, thing, constant(thing.__defaults__), keywords)
        if _is_users(thing):
            parts = "__code__", "__defaults__", "__kwdefaults__"
            code, defaults, keywords = (self.inputs.read(getattr, thing, part) for part in parts)
            return Function(code.object, thing, defaults, keywords)
        if restated := lookup(_INSTANCES, type(thing)):
            return Partial(Known(restated), (Known(thing),), {})
        if _is_users(inspect.getattr_static(type(thing), "__call__", None)):
            return Partial(self.inputs.class_attribute(thing, "__call__"), (Known(thing),), {})
        owners = thing, type(thing), type(getattr(thing, "__self__", None))
        is_random = any("random" in str(getattr(owner, "__module__", "")) for owner in owners)
        reason = "draws random numbers" if is_random else "is not compiled"
        raise Unsupported(f"calling {describe(Known(thing))} {reason}")

    def _inline(self, function: Function, args: list[Value], kwargs: dict[str, Value]) -> Value:
        is_repeated = function.code in self._stack and function.code.co_name != "__call__"
        if is_repeated or len(self._stack) > DEEPEST:
            raise Unsupported("recursion is not compiled")
        caller, parameters = self.location, self._bind(function, args, kwargs)
        self._stack.append(function.code)
        result = Frame(self, function).run(parameters)
        self._stack.pop()
        self.location = caller if self._stack else self.location
        return result

    def _bind(self, f: Function, args: list[Value], kwargs: dict[str, Value]) -> dict[str, Value]:
        """A value for each parameter. The code decides, since `__signature__` can say otherwise."""
        shell = types.FunctionType(
            f.code, {}, closure=(types.CellType(),) * len(f.code.co_freevars)
        )
        if f.defaults != NONE:
            shell.__defaults__ = objects.unpack(self.inputs, f.defaults)
        if f.keywords != NONE:
            shell.__kwdefaults__ = objects.fields(self.inputs, f.keywords)
        bound = calls.bind(inspect.signature(shell), f.code.co_name, args, kwargs)
        bound.apply_defaults()
        parameters = {}
        for name, value in bound.arguments.items():
            if type(value) is tuple:
                value = Items(objects.require_reusable(value))
            elif type(value) is dict:
                objects.require_reusable(value.values())
                value = Record(value, self.w.forks)
            parameters[name if name in f.code.co_varnames else ".0"] = value  # a comprehension's
        return parameters

    def _density(self, density: Density, args: list[Value], kwargs: dict[str, Value]) -> Value:
        name = f"{density.family}.{density.method}"
        try:
            functions, signature = distributions.method_of(density.family, density.method)
        except NotImplementedError:
            raise Unsupported(f"{name} is not compiled") from None
        given = calls.bind(signature, name, args, kwargs).arguments
        values = [given.get(key, constant(p.default)) for key, p in signature.parameters.items()]
        values = [value if value == NONE else arrays.numeric(self.w, value) for value in values]
        self.w.charge(python=SCIPY_STATS_NS)
        return self.call(Known(functions[0]), [*map(Known, functions[1:]), *values], {})
