"""Stand-ins for the distributions of `scipy.stats`, on the restated formulas."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from ensemblemcmc.targets.gradients.tracing.tracer import tracers_in
from ensemblemcmc.targets.restated import distributions


def restated_method(family: str, method: str, substitute: Callable[[Any], Any]) -> Any:
    def restated(*args: Any, **kwargs: Any) -> Any:
        (function, *first), signature = distributions.method_of(family, method)
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return substitute(function)(*substitute(first), *bound.args)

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
    if kind.__name__ == "multivariate_normal_frozen" and kind.__module__.startswith("scipy."):
        from scipy.stats import multivariate_normal

        return multivariate_normal, (thing.mean, thing.cov), {}
    family = distributions.unfrozen(thing)
    return family and (family, thing.args, thing.kwds)
