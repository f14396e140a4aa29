"""The array that a density is called with, which records what is done to it."""

import math
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ensemblemcmc.targets.gradients.tracing.graph import Graph, Node, Shape, places
from ensemblemcmc.targets.gradients.tracing.rules import PREDICATES, RULES, reference

MOST_NODES = 500_000
_SHIFT = 36  # a cell holds a node's number above these bits, and an index into it below
_SYNONYMS = {"radians": "deg2rad", "degrees": "rad2deg", "float_power": "power"}
_ON_BOOLEANS = {
    "bitwise_and": "logical_and", "bitwise_or": "logical_or", "bitwise_xor": "logical_xor",
    "invert": "logical_not", "add": "logical_or", "multiply": "logical_and",
    "maximum": "logical_or", "minimum": "logical_and",
}  # fmt: skip
_METHODS = (
    "all any clip cumprod cumsum diagonal dot max mean min prod ravel repeat squeeze std sum "
    "swapaxes take trace var"
)


class Untraceable(BaseException):
    """Not an `Exception`, so that the density's own handlers leave it alone."""


class Recorder:
    """One call of the density. `paths` says how it branches, and supplies the stand-ins."""

    decide: Callable[[Node], bool]
    substitute: Callable[[Any], Any]
    ufunc_method: Callable[..., Any]
    wrapped_ufunc: Callable[..., Any]

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.requirements: list[Node] = []
        self.catches = False  # whether the density has a `try`
        self.refusal: Untraceable | None = None
        self.replaced: list[weakref.ref[Any]] = []

    def refuse(self, reason: str) -> NoReturn:
        self.refusal = Untraceable(reason)  # kept, in case a bare `except:` swallows it
        raise self.refusal

    def node(self, thing: Any) -> Node:
        if type(thing) is Tracer:
            return thing.node
        if isinstance(thing, float | int):
            return self.graph.constant(thing)
        if tracers_in(thing):
            return self.lift(thing).node
        array = np.asarray(thing)
        if array.dtype.kind not in "fiub" or isinstance(thing, np.ma.MaskedArray | np.matrix):
            self.refuse(f"a {type(thing).__name__} of {array.dtype} is not a plain real array")
        return self.graph.constant(array)

    def lift(self, thing: Any) -> "Tracer":
        """Like `np.asarray`."""
        if type(thing) is Tracer:
            return thing
        if isinstance(thing, Wrapper):
            return thing.to_numpy()
        if isinstance(thing, list | tuple) and tracers_in(thing):
            items = [self.lift(item) for item in thing]
            return Tracer(self, np.array([x.cells for x in items]), all(map(is_boolean, items)))
        return Tracer(self, self.node(thing), is_boolean(thing))

    def result(self, node: Node, boolean: bool = False) -> Any:
        """A tracer, or plain NumPy for a constant that a parameter could never be stored in."""
        if node.is_constant and (boolean or not node.shape):
            return node.detail.astype(bool if boolean else float)[()]
        return Tracer(self, node, boolean)

    def check_replaced(self) -> None:
        if any(array() is not None for array in self.replaced):
            self.refuse("a parameter was stored in place in a data array that has another name")
        self.replaced.clear()

    def apply(self, name: str, *operands: Any) -> Any:
        if self.replaced:
            self.check_replaced()
        if len(self.graph.nodes) > MOST_NODES:
            self.refuse(f"the loops make over {MOST_NODES:,} operations; write them with arrays")
        boolean = name in PREDICATES or (name == "where" and all(map(is_boolean, operands[1:])))
        return self.result(self.graph.apply(name, *map(self.node, operands)), boolean)


def tracers_in(thing: Any) -> list["Tracer"]:
    if isinstance(thing, list | tuple):
        return [tracer for item in thing for tracer in tracers_in(item)]
    if type(thing) is Tracer:
        return [thing]
    return [thing.tracer] if isinstance(thing, Wrapper) else []


def is_pandas(thing: Any) -> bool:
    return hasattr(type(thing), "_typ") and type(thing)._typ in ("series", "dataframe")


def is_wrapped(thing: Any) -> bool:
    return isinstance(thing, Wrapper | np.ma.MaskedArray) or is_pandas(thing)


def is_boolean(thing: Any) -> bool:
    if type(thing) is Tracer:
        return thing.boolean
    if isinstance(thing, list | tuple):
        return all(map(is_boolean, thing))
    return isinstance(thing, bool) or getattr(thing, "dtype", None) == np.dtype(bool)


def concrete(thing: Any) -> Any:
    """The thing with its tracers replaced by their values, which must not depend on parameters."""
    if type(thing) in (list, tuple):
        return type(thing)(map(concrete, thing))
    return np.asarray(thing) if type(thing) is Tracer else thing


class Wrapper(NDArrayOperatorsMixin):
    """A tracer, with what pandas or numpy.ma keeps beside the numbers. It refuses most uses."""

    tracer: "Tracer"
    __pandas_priority__ = 5000

    def to_numpy(self) -> "Tracer":
        self.tracer.recorder.refuse("a masked array is traced through arithmetic, sum and mean")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("shape", "ndim", "size", "dtype"):
            return getattr(self.tracer, name)
        self.tracer.recorder.refuse(f".{name} of a Series or masked array is not traced")

    def __len__(self) -> int:
        return len(self.tracer)

    def __bool__(self) -> bool:
        return bool(self.to_numpy())

    def __array__(self, *args: Any, **options: Any) -> np.ndarray:
        return self.to_numpy().__array__(*args, **options)

    def __array_function__(self, *call: Any) -> Any:
        return self.tracer.__array_function__(*call)

    def __array_ufunc__(self, *call: Any, **options: Any) -> Any:
        return self.tracer.__array_ufunc__(*call, **options)


class Tracer(NDArrayOperatorsMixin):
    """An array or scalar whose elements may depend on the position.

    Its `cells` are a real array that says where in the graph each element is. Indexing, views,
    assignment and rearranging are done to the cells by NumPy itself, so they alias as NumPy's do.
    """

    __slots__ = ("_content", "boolean", "recorder")
    __pandas_priority__ = 5000

    def __init__(self, recorder: Recorder, content: Any, boolean: bool = False) -> None:
        self.recorder, self._content, self.boolean = recorder, content, boolean

    @property
    def cells(self) -> Any:
        if type(node := self._content) is Node:
            self._content = (node.number << _SHIFT) + places(node.shape)
        return self._content

    @property
    def node(self) -> Node:
        """The present value."""
        if type(cells := self._content) is Node:
            return cells
        graph, sources, indices = self.recorder.graph, cells >> _SHIFT, cells & (2**_SHIFT - 1)
        if not cells.size:
            return graph.constant(cells)
        if not cells.ndim or (sources == sources.flat[0]).all():
            return graph.take(graph.nodes[sources.flat[0]], indices)
        sources, indices, pieces = sources.ravel(), indices.ravel(), []
        order = np.argsort(sources, kind="stable")
        for at in np.split(order, np.flatnonzero(np.diff(sources[order])) + 1):
            source, at = graph.nodes[sources[at[0]]], at.squeeze()
            pieces.append((graph.take(source, indices[at]) if source.shape else source, at))
        return graph.scatter(cells.shape, pieces)

    def rearranged(self, cells: Any) -> Any:
        if cells.ndim:
            return Tracer(self.recorder, cells, self.boolean)
        return self.recorder.result(Tracer(self.recorder, cells).node, self.boolean)

    @property
    def shape(self) -> Shape:
        return self._content.shape

    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    dtype = property(lambda self: np.dtype(bool if self.boolean else float))
    T = property(lambda self: self.transpose())
    real = property(lambda self: self)

    def __len__(self) -> int:
        return len(self.cells)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return self.rearranged(self.cells[self._index(key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        if type(key) is Tracer and key.shape == self.shape and not np.ndim(value):
            key, value = ..., self.recorder.apply("where", key, value, self)
        if self.boolean and not is_boolean(value):
            value = np.not_equal(value, 0)
        self.cells[self._index(key)] = self.recorder.lift(value).cells

    def _index(self, key: Any) -> Any:
        if tracers_in(key):
            self.recorder.refuse("an index or mask depends on a parameter; use np.where")
        return key

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return self.rearranged(self.cells.reshape(*shape, **options))

    def transpose(self, *axes: Any) -> Any:
        return self.rearranged(self.cells.transpose(*axes))

    def flatten(self, order: Any = "C") -> Any:
        return self.rearranged(self.cells.flatten(order))

    def copy(self, order: Any = "C") -> "Tracer":
        return Tracer(self.recorder, self.cells.copy(order), self.boolean)

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> "Tracer":
        return self.copy()

    def fill(self, value: Any) -> None:
        self[...] = value

    def item(self) -> Any:
        return self.reshape(())

    def tolist(self) -> Any:
        return [self.recorder.lift(row).tolist() for row in self] if self.ndim else self.item()

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        if np.dtype(dtype) == bool:
            return self != 0
        if np.dtype(dtype) != float and not (self.boolean and np.dtype(dtype) == int):
            return self._value(f"a conversion to {np.dtype(dtype)}").astype(dtype)
        return Tracer(self.recorder, self.cells.copy()) if copy or self.boolean else self

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS.split():
            return lambda *args, **kwargs: getattr(np, name)(self, *args, **kwargs)
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._value(f".{name}"), name)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        stand_in = self.recorder.substitute(function)
        if stand_in is not function:
            return stand_in(*args, **kwargs)
        for tracer in tracers_in([*args, *kwargs.values()]):
            tracer._value(f"{function.__module__}.{function.__name__}")
        return function(*concrete(args), **{key: concrete(x) for key, x in kwargs.items()})

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        recorder, name = self.recorder, _SYNONYMS.get(ufunc.__name__, ufunc.__name__)
        (out,) = options.pop("out", (None,))
        if any(map(is_wrapped, operands)):
            if method != "__call__" or options:
                recorder.refuse(f"this call of {name} is traced for plain arrays only")
            result = recorder.wrapped_ufunc(recorder, ufunc, operands)
            return result if out is None else self._store(result, out)
        if name in _ON_BOOLEANS and all(map(is_boolean, operands)) and method == "__call__":
            name = _ON_BOOLEANS[name]
        elif name not in RULES or name == "psi" or ufunc is not reference(ufunc.__name__):
            name = ""
        if name and method == "__call__" and not options:
            result = recorder.apply(name, *operands)
        else:
            result = recorder.ufunc_method(ufunc, method, operands, options)
        return result if out is None else self._store(result, out)

    def _store(self, result: Any, out: Any) -> Any:
        if type(out) is Tracer:
            if out.shape:  # a scalar is replaced, not edited
                out[...] = result
                return out
        elif isinstance(out, Wrapper) or (
            (is_wrapped(out) or (out.dtype == float and out.flags.owndata))
            and out.shape == result.shape
        ):
            # A real array cannot hold a parameter. `+=` rebinds its name, which serves if no
            # other name keeps the array alive.
            self.recorder.replaced.append(weakref.ref(out))
        else:
            self.recorder.refuse("a parameter is stored in an array that was not made by np.zeros")
        return result

    def _value(self, use: str) -> np.ndarray:
        """Read-only, so that an edit which the graph would miss is an error."""
        if not (node := self.node).is_constant:
            self.recorder.refuse(f"{use} is not traced, and here it depends on a parameter")
        return node.detail

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        value = self._value("a conversion to a plain array")
        return np.array(value, dtype or self.dtype, copy=copy)

    def __float__(self) -> float:
        return self._value("a conversion to a plain number").item()

    def __hash__(self) -> NoReturn:
        self.recorder.refuse("a key of a dict or cache depends on a parameter")

    def __index__(self) -> NoReturn:
        self.recorder.refuse("an integer depends on a parameter")

    def __round__(self, digits: int | None = None) -> Any:
        return np.rint(self) if digits is None else round(float(self), digits)

    def __format__(self, specification: str) -> str:
        return "<traced>"

    def __bool__(self) -> bool:
        node = self.recorder.node(self.item() if self.shape else self)
        return bool(node.detail) if node.is_constant else self.recorder.decide(node)
