"""Turn what a Python loop added, multiplied or stored in an array back into array operations.

Nodes have the same form if they differ only in constants and indices. A group of one form becomes
one node with a new first axis, and so, in turn, do its inputs.
"""

from collections import Counter, defaultdict
from collections.abc import Generator
from typing import Any

import numpy as np

from ensemblemcmc.targets.gradients.tracing.graph import Node, Piece, ancestry, compact, places

SMALLEST_GROUP = 4
SHORTEST_PRODUCT = 32
Group = tuple[Node, ...]
Steps = Generator[Group, Node, Any]  # asks for groups, in place of recursion that would be too deep


def reroll(result: Node) -> Node:
    roller, done = _Roller(result), dict[Group, Node]()
    stack: list[tuple[Group, Steps]] = [((result,), roller.rebuild((result,)))]
    answer: Any = None
    while stack:
        try:
            group = stack[-1][1].send(answer)
        except StopIteration as finished:
            answer = done[stack.pop()[0]] = finished.value
            continue
        if (answer := done.get(group)) is None:
            stack.append((group, roller.rebuild(group)))
    return answer


class _Roller:
    def __init__(self, result: Node) -> None:
        self._graph = result.graph
        self._forms: dict[Node, int] = {}
        self._uses = Counter[Node]()
        numbers: dict[Any, int] = {}
        for node in ancestry(result):
            form: Any = node.op, node.shape, *[self._forms[x] for x in node.inputs]
            if node.op == "scatter":
                form = form, *(indices.shape for indices in node.detail)
            self._forms[node] = numbers.setdefault(
                node if node.op == "routine" else form, len(numbers)
            )
            self._uses.update(node.inputs)

    def rebuild(self, group: Group) -> Steps:
        """The one node of a group, or its several nodes stacked."""
        if len(group) > 1:
            return (yield from self._stack(group))
        (node,) = group
        if node.op == "scatter":
            pieces = list(zip(node.inputs, node.detail, strict=True))
            return self._graph.scatter(node.shape, (yield from self._gather(pieces)))
        if _is_sum(node) and len(terms := self._terms(node)) >= SMALLEST_GROUP:
            pieces, total = [(term, places(())) for term in terms], self._graph.zero
            for term, indices in (yield from self._gather(pieces)):
                total += self._graph.scatter((), [(term, indices)]) if indices.ndim else term
            return total
        if _is_product(node) and len(factors := self._factors(node)) >= SHORTEST_PRODUCT:
            return (yield from self._multiply(factors))
        inputs = []
        for source in node.inputs:
            inputs.append((yield (source,)))
        return self._graph.like(node, inputs)

    def _terms(self, total: Node) -> list[Node]:
        terms, waiting = [], [(total, False)]
        while waiting:
            node, negated = waiting.pop()
            if node is total or (_is_sum(node) and self._uses[node] == 1):
                a, b = node.inputs
                waiting += [(b, negated != (node.op == "subtract")), (a, negated)]
            else:
                terms.append(-node if negated else node)
                self._forms.setdefault(terms[-1], -1 - self._forms[node])
        return terms

    def _factors(self, product: Node) -> list[Node]:
        factors, waiting = [], [product]
        while waiting:
            node = waiting.pop()
            if node is product or (_is_product(node) and self._uses[node] == 1):
                waiting += reversed(node.inputs)
            else:
                factors.append(node)
        return factors

    def _multiply(self, factors: list[Node]) -> Steps:
        """By neighbouring pairs, so that factors that balance each other do not overflow."""
        graph, size = self._graph, 1 << (len(factors) - 1).bit_length()
        pieces = yield from self._gather([(node, np.array(i)) for i, node in enumerate(factors)])
        padding = graph.constant(np.ones(size - len(factors))), np.arange(len(factors), size)
        row = graph.scatter((size,), [*pieces, padding])
        while row.size > 1:
            evens = np.arange(0, row.size, 2)
            row = graph.take(row, evens) * graph.take(row, evens + 1)
        return graph.reshape(row, ())

    def _gather(self, pieces: list[Piece]) -> Steps:
        """The same scatter in fewer pieces."""
        groups, gathered = defaultdict(list), []
        for node, indices in pieces:
            groups[self._forms[node], indices.shape].append((node, indices))
        for group in groups.values():
            if len(group) >= SMALLEST_GROUP:
                nodes, each = zip(*group, strict=True)
                stacked = yield from self._aligned(nodes, each[0].ndim)
                gathered.append((stacked, _stack_indices(each, 0)))
                continue
            for node, indices in group:
                gathered.append(((yield (node,)), indices))
        return gathered

    def _aligned(self, group: Group, ndim: int) -> Steps:
        """The stacked group, fit to broadcast against a stack of arrays of `ndim` axes."""
        first = group[0]
        if group.count(first) == len(group):
            return (yield (first,))
        shape = (len(group), *[1] * (ndim - len(first.shape)), *first.shape)
        return self._graph.reshape((yield group), shape)

    def _stack(self, group: Group) -> Steps:
        graph, first = self._graph, group[0]
        shape = (len(group), *first.shape)
        if first.is_constant:
            return graph.constant([node.detail for node in group])
        rows = {node: row for row, node in enumerate(dict.fromkeys(group))}
        if 2 * len(rows) <= len(group):  # such as a group's scale, used by each of its members
            indices = places((len(rows), *first.shape))[[rows[node] for node in group]]
            return graph.take((yield tuple(rows)), indices)
        columns = list(zip(*(node.inputs for node in group), strict=True))
        if first.op == "take":
            rows = {node: row for row, node in enumerate(dict.fromkeys(columns[0]))}
            taken = [node.detail + rows[node.inputs[0]] * node.inputs[0].size for node in group]
            return graph.take((yield tuple(rows)), taken)
        inputs = []
        if first.op == "scatter":
            details = zip(*(node.detail for node in group), strict=True)
            for column, each in zip(columns, details, strict=True):
                stacked = yield from self._aligned(column, each[0].ndim)
                inputs.append((stacked, _stack_indices(each, first.size)))
            return graph.scatter(shape, inputs)
        for column in columns:
            inputs.append((yield from self._aligned(column, len(first.shape))))
        return graph.apply(first.op, *inputs)


def _is_sum(node: Node) -> bool:
    return node.op in ("add", "subtract") and not node.shape


def _is_product(node: Node) -> bool:
    return node.op == "multiply" and not node.shape


def _stack_indices(indices: tuple[np.ndarray, ...], spacing: int) -> np.ndarray:
    """Each row is `spacing` further on. What was broadcast stays so."""
    rows = np.broadcast_arrays(*map(compact, indices)) if indices[0].ndim else indices
    stacked = (np.array(rows).T + spacing * np.arange(len(rows))).T
    return np.broadcast_to(stacked, (len(rows), *indices[0].shape))
