"""Stand-ins for the distributions of `scipy.stats`, on the formulas of `autocompile`."""

import dataclasses
from collections.abc import Callable
from typing import Any

from ensemblemcmc.targets.autocompile import distributions


def restated_method(family: str, method: str, substitute: Callable[[Any], Any]) -> Any:
    def restated(*args: Any, **kwargs: Any) -> Any:
        (model, *first), signature = distributions.method_of(family, method)
        given = signature.bind(*args, **kwargs).arguments
        values = [
            given.get(name, getattr(parameter.default, "example", None))
            for name, parameter in signature.parameters.items()
        ]
        return substitute(model)(*substitute(first), *values)

    return restated


@dataclasses.dataclass
class Frozen:
    """A distribution with its parameters, which may be tracers."""

    family: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __getattr__(self, name: str) -> Any:
        method = getattr(self.family, name)
        return lambda *x, **options: method(*x, *self.args, **self.kwargs, **options)


def unfreeze(thing: Any) -> tuple[Any, tuple[Any, ...], dict[str, Any]] | None:
    """The distribution and the parameters that a frozen one was made from."""
    kind = type(thing)
    if not str(kind.__module__).startswith("scipy.stats") or not kind.__name__.endswith("_frozen"):
        return None
    import scipy.stats

    if kind.__name__ == "multivariate_normal_frozen":
        return scipy.stats.multivariate_normal, (thing.mean, thing.cov), {}
    copy = getattr(thing, "dist", None)
    family = getattr(scipy.stats, str(getattr(copy, "name", "")), None)
    return (family, thing.args, thing.kwds) if family and type(family) is type(copy) else None
