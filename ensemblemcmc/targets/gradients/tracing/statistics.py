"""Stand-ins for the distributions of `scipy.stats`, on the formulas of `autocompile`."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from ensemblemcmc.targets.autocompile import distributions
from ensemblemcmc.targets.gradients.tracing.tracer import tracers_in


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


def dirichlet(_: Any, x: Any, alpha: Any) -> Any:
    """NaN where SciPy may raise."""
    from scipy.special import gammaln

    x, alpha = map(tracers_in((x, alpha))[0].recorder.lift, (x, alpha))
    if x.ndim != 1 or x.shape != alpha.shape:
        raise ValueError("only one point with all of its components is supported")
    valid = np.all((x > 0) & (alpha > 0)) & (abs(np.sum(x) - 1) < 1e-10)
    terms = (alpha - 1) * np.log(x) - gammaln(alpha)
    return np.where(valid, np.sum(terms) + gammaln(np.sum(alpha)), np.nan)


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
