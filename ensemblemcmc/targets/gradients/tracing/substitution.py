"""Copies of the user's functions that see stand-ins for what a tracer cannot intercept.

NumPy hands most calls over to a tracer, but not `math.log`, `np.zeros`, `np.array([a, b])` or
`scipy.stats`. No module is patched: the copies look up their globals through `Substitution`.
"""

import abc
import builtins
import dataclasses
import functools
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import is_jitted

from ensemblemcmc.targets.gradients.tracing import library, tables
from ensemblemcmc.targets.gradients.tracing.statistics import (
    Frozen,
    dirichlet,
    restated_method,
    unfreeze,
)
from ensemblemcmc.targets.gradients.tracing.tracer import (
    Recorder,
    Tracer,
    Wrapper,
    concrete,
    is_pandas,
    is_wrapped,
    tracers_in,
)
from ensemblemcmc.targets.gradients.tracing.wrappers import deferring
from ensemblemcmc.targets.restated import RESTATED, lookup
from ensemblemcmc.targets.restated.arithmetic import interp1d
from ensemblemcmc.targets.restated.distributions import family_of

LIBRARIES = {"numpy", "scipy", "numba", "pandas", "jax", "jaxlib", *sys.stdlib_module_names}
_MAKERS = "zeros ones empty full eye identity array copy zeros_like ones_like empty_like full_like"
_FRESH = {f"numpy.{name}": True for name in _MAKERS.split()}
_RESTATED = RESTATED | library.RESTATED
_OURS = "ensemblemcmc.targets.gradients."
_DATA = (float, int, str, np.ndarray, np.generic, type(None))


def is_library(module: Any) -> bool:
    return str(module).partition(".")[0] in LIBRARIES


class Substitution:
    """`substitution(thing)` is what the copied functions see in place of `thing`."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        # The thing is kept, so that its id stays its own.
        self._made: dict[int, tuple[Any, Any]] = {}

    def __call__(self, thing: Any) -> Any:
        if isinstance(thing, _DATA) and type(thing) is not np.ma.MaskedArray:
            return thing
        if type(thing) in (Tracer, _Proxy) or isinstance(thing, Wrapper):
            return thing
        if id(thing) not in self._made:
            self._made[id(thing)] = thing, thing  # ends a descent into a list that holds itself
            self._made[id(thing)] = thing, self._make(thing)
        return self._made[id(thing)][1]

    def _make(self, thing: Any) -> Any:
        kind = type(thing)
        if kind in (list, tuple):
            return kind(map(self, thing))
        if kind is dict:
            return {key: self(value) for key, value in thing.items()}
        if kind is np.ufunc:
            return _Ufunc(thing, self._recorder)
        if thing is float or thing is np.float64:
            return _Float
        if thing is isinstance:
            return _isinstance
        if thing is super:
            return self._super
        if thing is np.r_:
            return _Joiner(self(np.hstack))
        if callable(thing) and (restated := lookup(_RESTATED, thing)):
            return self._either(thing, restated, fresh=bool(lookup(_FRESH, thing)))
        if kind is types.FunctionType:
            if thing in library.PLACEHOLDERS:
                return library.PLACEHOLDERS[thing]
            is_kept = is_library(thing.__module__) or str(thing.__module__).startswith(_OURS)
            return thing if is_kept else self._copy(thing)
        if is_jitted(thing):
            return self(thing.py_func)
        if kind is functools.partial:
            return kind(self(thing.func), *self(thing.args), **self(thing.keywords))
        if kind is types.MethodType:
            return self._method(thing)
        if frozen := unfreeze(thing):
            return Frozen(*self(frozen))
        if (data := deferring(thing)) is not None:
            return data
        is_users = _is_users_object(thing) or _is_users_class(thing)
        if kind is types.ModuleType or is_users or family_of(thing) or _restated_methods(thing):
            return _Proxy(thing, self)
        return thing

    def construct(self, kind: Any, *args: Any, **kwargs: Any) -> Any:
        if not _is_users_object(blank := object.__new__(kind)):
            return kind(*args, **kwargs)
        if kind.__init__ is not object.__init__:
            self(kind.__init__)(self(blank), *args, **kwargs)
        return self(blank)

    def _copy(self, function: types.FunctionType) -> types.FunctionType:
        self._recorder.catches |= bool(function.__code__.co_exceptiontable)
        cells = tuple(types.CellType() for _ in function.__closure__ or ())
        copy = types.FunctionType(function.__code__, _Globals(function, self), closure=cells)
        self._made[id(function)] = function, copy  # it may close over itself
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            if original != types.CellType():  # not yet assigned
                cell.cell_contents = self(original.cell_contents)
        copy.__defaults__ = self(function.__defaults__)
        copy.__kwdefaults__ = self(function.__kwdefaults__)
        vars(copy).update(self(vars(function)))
        return copy

    def _either(self, function: Any, restated: Any, fresh: bool = False) -> Callable[..., Any]:
        """Call `restated` if an argument depends on a parameter, and `function` if none does."""
        recorder, aliasing = self._recorder, restated in library.ALIASING
        ours = restated in library.RESTATED.values()

        def lift(thing: Any) -> Any:
            if is_pandas(thing):
                return np.asarray(thing)
            if tracers_in(thing) or is_wrapped(thing):
                return recorder.lift(thing)
            return np.array(thing) if type(thing) is list and not ours else thing

        def either(*args: Any, **kwargs: Any) -> Any:
            args = tuple(list(x) if type(x) is types.GeneratorType else x for x in args)
            tracers = tracers_in([*args, *kwargs.values()])
            if not any(aliasing or not tracer.node.is_constant for tracer in tracers):
                args = concrete(args) if tracers else args
                result = function(*args, **{key: concrete(x) for key, x in kwargs.items()})
                is_buffer = type(result) is np.ndarray and result.dtype == float and result.ndim
                return recorder.lift(result) if is_buffer and (fresh or tracers) else result
            name = getattr(function, "__name__", "it")
            kept = int(restated in library.SEQUENCES)
            try:
                if name in ("sum", "mean") and isinstance(args[0], Wrapper):
                    return getattr(args[0], name)(*args[1:], **kwargs)
                return self(restated)(
                    *args[:kept], *map(lift, args[kept:]), **{k: lift(x) for k, x in kwargs.items()}
                )
            except Exception as error:
                recorder.refuse(f"this call of {name} is not traced ({error})")

        return either

    def _super(self, *args: Any) -> Any:
        caller = sys._getframe(1)
        names = "__class__", *caller.f_code.co_varnames[:1]
        kind, instance = args or (caller.f_locals[name] for name in names)
        parent = _Proxy(inherited := super(_unproxied(kind), instance), self)
        vars(parent)["__init__"] = self(inherited.__init__)  # type: ignore[misc]
        return parent

    def _method(self, method: types.MethodType) -> Any:
        owner, name = method.__self__, method.__name__
        if unfreeze(owner):
            return getattr(self(owner), name)
        if restated := _restated_methods(owner).get(name):
            return self._either(method, functools.partial(restated, owner))
        if (family := family_of(owner)) is None:
            return types.MethodType(self(method.__func__), self(owner))
        if name in ("__call__", "freeze"):
            return lambda *args, **kwargs: Frozen(self(owner), args, kwargs)
        return self._either(method, restated_method(family, name, self))


def _restated_methods(thing: Any) -> dict[str, Any]:
    """For those objects of SciPy that are not a family of `restated.distributions`."""
    if not str(type(thing).__module__).startswith("scipy."):
        return {}
    if type(thing).__name__ == "dirichlet_gen":
        return {"logpdf": dirichlet}
    if type(thing).__name__ == "interp1d":
        return {"__call__": interp1d}
    if type(thing).__name__ in ("PPoly", "CubicSpline", "CubicHermiteSpline", "PchipInterpolator"):
        return {"__call__": tables.piecewise_polynomial}
    return {}


def _is_users_class(thing: Any) -> bool:
    is_plain = type(thing) in (type, abc.ABCMeta) and thing.__new__ is object.__new__
    return is_plain and not is_library(thing.__module__)


def _unproxied(thing: Any) -> Any:
    return vars(thing)["_Proxy__thing"] if type(thing) is _Proxy else thing


def _is_users_object(thing: Any) -> bool:
    """Whether it has methods worth copying, and no operators that a proxy would lose."""
    kind = type(thing)
    if kind is types.SimpleNamespace or (dataclasses.is_dataclass(kind)):
        return True
    special = ("__len__", "__getitem__", "__bool__", "__add__", "__mul__", "__array__", "__mro__")
    plain = kind.__eq__ is object.__eq__ and kind.__hash__ is object.__hash__
    return plain and not is_library(kind.__module__) and not any(hasattr(thing, x) for x in special)


class _Proxy:
    """An object whose attributes are substituted. Assignments stay on the proxy."""

    def __init__(self, thing: Any, substitute: Substitution) -> None:
        self.__thing, self.__substitute = thing, substitute

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # for isinstance() and super()
        return type(self.__thing)

    def __getattr__(self, name: str) -> Any:
        if type(found := getattr(type(self.__thing), name, None)) is property:
            return self.__substitute(found.fget)(self)
        value = vars(self)[name] = self.__substitute(getattr(self.__thing, name))
        return value

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if isinstance(self.__thing, type):
            return self.__substitute.construct(self.__thing, *args, **kwargs)
        return self.__getattr__("__call__")(*args, **kwargs)


class _Globals(dict[str, Any]):
    def __init__(self, function: types.FunctionType, substitute: Substitution) -> None:
        self._real, self._substitute = function.__globals__, substitute
        self.update({name: self._real.get(name) for name in ("__name__", "__package__")})
        self["__builtins__"] = vars(builtins) | {"__import__": self._import}

    def __missing__(self, name: str) -> Any:
        namespace = self._real if name in self._real else vars(builtins)
        self[name] = self._substitute(namespace[name])
        return self[name]

    def _import(self, name: str, _: Any = None, *args: Any) -> Any:
        return self._substitute(__import__(name, self._real, *args))


class _Ufunc:
    """A ufunc that also finds tracers in lists."""

    def __init__(self, ufunc: Any, recorder: Recorder) -> None:
        self._ufunc, self._recorder = ufunc, recorder

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._ufunc, name)
        return _Ufunc(found, self._recorder) if callable(found) else found

    def __call__(self, *operands: Any, **options: Any) -> Any:
        lifted = (
            self._recorder.lift(x) if isinstance(x, list | tuple) and tracers_in(x) else x
            for x in operands
        )
        return self._ufunc(*lifted, **options)


@dataclasses.dataclass
class _Joiner:
    """`np.r_`."""

    join: Callable[[Any], Any]

    def __getitem__(self, parts: Any) -> Any:
        return self.join(parts) if tracers_in(parts) else np.r_[parts]


class _Float(float):
    """`float`, as a conversion and as a dtype."""

    dtype = np.dtype(float)

    def __new__(cls, x: Any = 0.0) -> Any:
        if type(x) is not Tracer:
            return np.float64(x)
        return (x.item() if x.size == 1 else x) * 1.0


def _isinstance(thing: Any, kinds: Any) -> bool:
    if isinstance(kinds, tuple | types.UnionType):
        options = kinds if isinstance(kinds, tuple) else kinds.__args__
        return any(_isinstance(thing, kind) for kind in options)
    example = np.zeros(thing.shape, thing.dtype)[()] if type(thing) is Tracer else thing
    return isinstance(example, float if kinds is _Float else _unproxied(kinds))
