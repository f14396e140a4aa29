"""One value for a variable that several paths have set."""

from ensemblemcmc.targets.autocompile import arrays, scalars
from ensemblemcmc.targets.autocompile.values import (
    Array,
    Cursor,
    Items,
    Scalar,
    Unsupported,
    Value,
    describe,
    stored,
)
from ensemblemcmc.targets.autocompile.writer import Gap, Writer

Variables = dict[str | int, Value]


def _same(a: Value, b: Value) -> bool:
    if isinstance(a, Scalar) and isinstance(b, Scalar):
        return (a.code, a.dtype, a.boxed) == (b.code, b.dtype, b.boxed)
    return a is b or (not isinstance(a, Items | Cursor) and a == b)


class Merge:
    """The variables at a point where paths meet. Those that some path leaves unset are dropped."""

    def __init__(self, w: Writer, variables: Variables) -> None:
        self.w = w
        self.variables = variables
        self._names: set[str] = set()

    def admit(self, path: Variables) -> bool:
        """Widen the variables to hold this path's values too, and tell whether any changed."""
        before = self.variables
        self.variables = {k: self._widen(v, path[k]) for k, v in before.items() if k in path}
        return self.variables != before

    def connect(self, path: Variables, gap: Gap) -> None:
        """Write a path's assignments as one, because a value may be another's old self."""
        with self.w.filling(gap):
            moves = [m for k, v in self.variables.items() for m in self._moves(v, path[k])]
            if moves:
                self.w.emit(" = ".join(", ".join(side) for side in zip(*moves, strict=True)))

    def _name(self) -> str:
        self._names.add(name := self.w.name())
        return name

    def _widen(self, a: Value, b: Value) -> Value:
        if _same(a, b):
            return a
        match a, b:
            case Scalar(), Scalar():
                name = a.code if a.code in self._names else self._name()
                dtype = scalars.either(a.dtype, b.dtype)
                return Scalar(name, dtype, a.example, boxed=a.boxed or b.boxed)
            case Array(), Array() if (len(a.shape), a.dtype) == (len(b.shape), b.dtype):
                shape, editable = tuple(map(self._widen, a.shape, b.shape)), a.editable & b.editable
                if a.name in self._names and (shape, editable) == (a.shape, a.editable):
                    return a
                return stored(self._name(), shape, a.dtype, editable)
            case Items(), Items() if (len(a.items), a.kind) == (len(b.items), b.kind):
                return Items(tuple(map(self._widen, a.items, b.items)), a.kind)
            case Cursor(), Cursor() if a.series is b.series:
                return Cursor(a.series, self._widen(a.position, b.position))
        raise Unsupported(f"a value is {describe(a)} on one path and differs in kind on another")

    def _moves(self, target: Value, value: Value) -> list[tuple[str, str]]:
        match target:
            case Scalar() if target.code in self._names and target.code != value.code:
                return [(target.code, scalars.cast(value, target.dtype))]
            case Array() if target.name in self._names and target is not value:
                if self.w.eager and value.editable and not value.name:
                    raise Unsupported("a view that depends on the path taken may be edited")
                name = value.name or arrays.copy(self.w, value).name
                return [(target.name, name), *self._moves(Items(target.shape), Items(value.shape))]
            case Items():
                pairs = zip(target.items, value.items, strict=True)
                return [move for pair in pairs for move in self._moves(*pair)]
            case Cursor():
                return self._moves(target.position, value.position)
        return []
