"""Linear algebra, searching and sorting, for which the compiled code calls NumPy.

A failure gives NaN, and the user's function then decides what that point means.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ensemblemcmc.targets.gradients.tracing.graph import Node, places


def solve(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.linalg.solve(a, b)


def solve_lower(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    from scipy.linalg import solve_triangular

    return solve_triangular(a, b, lower=True, check_finite=False)


def solve_upper(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return solve_lower(a[::-1, ::-1], b[::-1])[::-1]


def slogdet(a: np.ndarray) -> np.ndarray:
    return np.array(np.linalg.slogdet(a))


def cholesky(a: np.ndarray) -> np.ndarray:
    return np.linalg.cholesky(a)


def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a @ b


def search(edges: np.ndarray, x: np.ndarray) -> np.ndarray:
    return np.searchsorted(edges, x, "right")


def order(a: np.ndarray) -> np.ndarray:
    return np.argsort(a)


def gather(table: np.ndarray, at: np.ndarray) -> np.ndarray:
    return table[at.astype(np.intp)]


def spread(weights: np.ndarray, at: np.ndarray, table: np.ndarray) -> np.ndarray:
    return np.bincount(at.astype(np.intp), weights, len(table))


def _run(routine: Any, *inputs: Node) -> Node:
    first, last = inputs[0], inputs[-1]
    return first.graph.routine(routine, inputs, (first.shape[0], last.shape[1]))


def _transposed(a: Node) -> Node:
    return a.graph.take(a, places(a.shape).T)


def _solve_adjoint(transposed: Any, part: Callable[[Any], Any]) -> Callable[..., Any]:
    def adjoint(weight: Node, x: Node, a: Node, b: Node) -> tuple[Node, Node]:
        by_b = _run(transposed, _transposed(a), weight)
        return _run(product, by_b, _transposed(x)) * -part(np.ones(a.shape)), by_b

    return adjoint


def _slogdet_adjoint(weight: Node, _: Node, a: Node) -> tuple[Node]:
    inverse = _run(solve, _transposed(a), a.graph.constant(np.eye(a.shape[0])))
    return (a.graph.take(weight, 1) * inverse,)


def _cholesky_adjoint(weight: Node, factor: Node, a: Node) -> tuple[Node]:
    """Murray (2016), arXiv:1602.07527. Only the lower triangle of `a` was read."""
    upper, half = _transposed(factor), np.tri(a.shape[0]) - np.eye(a.shape[0]) / 2
    inner = _run(solve_upper, upper, _run(product, upper, weight) * half)
    whole = _run(solve_upper, upper, _transposed(inner))
    return ((whole + _transposed(whole)) * half,)


#: From the derivative by the result, the result and the inputs: the derivative by each input.
ADJOINTS: dict[Any, Callable[..., tuple[Node | None, ...]]] = {
    search: lambda *_: (None, None),
    order: lambda *_: (None,),
    gather: lambda weight, _, table, at: (
        weight.graph.routine(spread, (weight, at, table), table.shape),
        None,
    ),
    solve: _solve_adjoint(solve, np.asarray),
    solve_lower: _solve_adjoint(solve_upper, np.tril),
    solve_upper: _solve_adjoint(solve_lower, np.triu),
    slogdet: _slogdet_adjoint,
    cholesky: _cholesky_adjoint,
    product: lambda weight, _, a, b: (
        _run(product, weight, _transposed(b)),
        _run(product, _transposed(a), weight),
    ),
}
