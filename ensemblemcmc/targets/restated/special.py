"""Functions of `scipy.special`."""

from typing import Any

import numpy as np

from ensemblemcmc.targets.restated.primitives import (
    gammaln,
    plain_erfc,
    plain_gamma,
    require,
)
from ensemblemcmc.targets.restated.registry import restates


@restates("scipy.special.erfc")
def erfc(x: Any, /) -> Any:
    require((np.asarray(x) < 26) | (np.asarray(x) > 28))  # libraries differ on where it underflows
    return plain_erfc(x)


@restates("scipy.special.ndtr")
def ndtr(x: Any, /) -> Any:
    return 0.5 * erfc(np.multiply(x, -(0.5**0.5)))


@restates("scipy.special.log_ndtr")
def log_ndtr(x: Any, /) -> Any:
    x = np.asarray(x, float)
    require(x > -1e150)
    tail, low = 0.5 * plain_erfc(np.abs(x) * 0.5**0.5), np.minimum(x, -30.0)
    r = np.divide(1, low * low)
    series = 1 - r * (1 - 3 * r * (1 - 5 * r * (1 - 7 * r * (1 - 9 * r * (1 - 11 * r)))))
    far = -low * low / 2 + np.log(np.divide(series, -low * np.sqrt(2 * np.pi)))
    return np.where(x > 0, np.log1p(-tail), np.where(x > -30, np.log(tail), far)) + 0.0


@restates("scipy.special.gamma")
def gamma(x: Any, /) -> Any:
    require((np.asarray(x) > 1e-300) & (np.asarray(x) < 171))
    return plain_gamma(x)


@restates("scipy.special.factorial")
def factorial(n: Any, /) -> Any:
    require(np.asarray(n) >= 0)
    return gamma(np.add(n, 1.0))


@restates("scipy.special.betaln")
def betaln(a: Any, b: Any, /) -> Any:
    require((np.minimum(a, b) > 0) & (np.maximum(a, b) < 1e6))
    return gammaln(a) + gammaln(b) - gammaln(np.add(a, b))


@restates("scipy.special.log_expit")
def log_expit(x: Any, /) -> Any:
    return -np.logaddexp(0.0, np.negative(x))


@restates("scipy.special.log_softmax")
def log_softmax(x: Any, axis: Any = None) -> Any:
    shifted = x - np.max(x, axis, keepdims=True)
    require(shifted <= 0)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


@restates("scipy.special.softmax")
def softmax(x: Any, axis: Any = None) -> Any:
    terms = np.exp(x - np.max(x, axis, keepdims=True))
    return terms / np.sum(terms, axis, keepdims=True)


@restates("scipy.special.logsumexp")
def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: Any = False) -> Any:
    terms = np.asarray(a, float) if b is None else np.asarray(a, float) + np.log(b)
    require(terms < np.inf)
    largest = np.max(terms, axis, keepdims=True)
    shift = np.where(largest > -np.inf, largest, 0.0)
    total = np.sum(np.exp(terms - shift), axis, keepdims=keepdims)
    return np.log(total) + np.sum(shift, axis, keepdims=keepdims)
