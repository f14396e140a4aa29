"""The record of a computation on float64 arrays. Booleans are 0 and 1.

Besides the position and constants there are four kinds of node: an element-wise operation of
`rules`, which broadcasts; a take, which reads its input at flat indices; a scatter, which adds each
input into zeros at flat indices; and a call of a routine. Takes and scatters are each other's
derivative, and between them express all indexing, reshaping, joining and summing.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ensemblemcmc.targets.gradients.tracing.rules import RULES, Symbol, reference

Shape = tuple[int, ...]


class Node(Symbol):
    """`detail` is a constant's array, a take's indices, a scatter's indices, or a routine."""

    __slots__ = ("detail", "graph", "inputs", "number", "op", "shape", "size")

    def __init__(
        self, graph: "Graph", op: str, inputs: tuple["Node", ...], shape: Shape, detail: Any
    ) -> None:
        self.graph, self.op, self.inputs, self.shape, self.detail = graph, op, inputs, shape, detail
        self.number, self.size = len(graph.nodes), math.prod(shape)

    def apply(self, name: str, *operands: Any) -> "Node":
        return self.graph.apply(name, *operands)

    @property
    def is_constant(self) -> bool:
        return self.op == "constant"


Piece = tuple[Node, np.ndarray]  # a node, which is broadcast to the indices where it is added


class Graph:
    """Makes nodes. Equal nodes are one object, and operations on constants are done at once."""

    def __init__(self, dim: int) -> None:
        self.nodes: list[Node] = []
        self._known: dict[Any, Node] = {}
        self.zero = self.constant(0.0)
        self.position = self.node("position", (), (dim,))

    def node(
        self, op: str, inputs: tuple[Node, ...], shape: Shape, detail: Any = None, key: Any = None
    ) -> Node:
        """`key` stands for `detail`, which need not be hashable."""
        key = op, inputs, shape, key
        if (node := self._known.get(key)) is None:
            node = self._known[key] = Node(self, op, inputs, shape, detail)
            self.nodes.append(node)
        return node

    def constant(self, value: Any) -> Node:
        array = np.asarray(value, float)
        content = array.tobytes()  # a copy, which later edits of the user's array cannot reach
        return self.node(
            "constant", (), array.shape, np.ndarray(array.shape, float, content), content
        )

    def apply(self, name: str, *operands: Any) -> Node:
        inputs = tuple([x if type(x) is Node else self.constant(x) for x in operands])
        shapes = {node.shape for node in inputs}
        shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        if 0 in shape:
            return self.constant(np.zeros(shape))
        if all(node.op == "constant" for node in inputs):
            if function := reference(name):
                return self.constant(function(*(node.detail for node in inputs)))
            return RULES[name].value(*inputs)  # type: ignore[misc, operator]
        return self.elementwise(name, inputs, shape)

    def elementwise(self, name: str, inputs: tuple[Node, ...], shape: Shape) -> Node:
        return self.node(name, inputs, shape)

    def take(self, source: Node, indices: Any) -> Node:
        indices = np.array(indices, order="C")
        if source.is_constant:
            return self.constant(source.detail.ravel()[indices])
        if source.op == "take":
            return self.take(source.inputs[0], source.detail.ravel()[indices])
        if indices.shape == source.shape and np.array_equal(indices, places(source.shape)):
            return source
        return self.node("take", (source,), indices.shape, indices, indices.tobytes())

    def reshape(self, source: Node, shape: Shape) -> Node:
        return source if shape == source.shape else self.take(source, places(shape))

    def scatter(self, shape: Shape, pieces: Iterable[Piece]) -> Node:
        pieces = [(node, np.asarray(indices)) for node, indices in pieces if indices.size]
        if all(node.is_constant for node, _ in pieces):
            total = np.zeros(math.prod(shape))
            for node, indices in pieces:
                weights = np.broadcast_to(node.detail, indices.shape).ravel()
                np.add.at(total, indices.ravel(), weights)
            return self.constant(total.reshape(shape))
        inputs, detail = zip(*pieces, strict=True)
        key = tuple((at.shape, compact(at).shape, compact(at).tobytes()) for at in detail)
        return self.node("scatter", inputs, shape, detail, key)

    def routine(self, routine: Any, inputs: tuple[Node, ...], shape: Shape) -> Node:
        if all(node.is_constant for node in inputs):
            return self.constant(routine(*(node.detail for node in inputs)))
        return self.node("routine", inputs, shape, routine, routine)

    def like(self, node: Node, inputs: list[Node]) -> Node:
        """The same operation, in this graph and on other inputs of the same shapes."""
        match node.op:
            case "position":
                return self.position
            case "constant":
                return node if node.graph is self else self.constant(node.detail)
            case "take":
                return self.take(inputs[0], node.detail)
            case "scatter":
                return self.scatter(node.shape, zip(inputs, node.detail, strict=True))
            case "routine":
                return self.routine(node.detail, tuple(inputs), node.shape)
        return self.apply(node.op, *inputs)


def places(shape: Shape, within: Shape | None = None) -> np.ndarray:
    """The flat index of each element of an array, broadcast to the shape `within`."""
    indices = np.arange(math.prod(shape)).reshape(shape)
    return indices if within in (None, shape) else np.broadcast_to(indices, within)


def compact(array: np.ndarray) -> np.ndarray:
    """The array before it was broadcast."""
    if 0 not in array.strides:
        return array
    return array[tuple(slice(None if stride else 1) for stride in array.strides)]


def ancestry(*results: Node) -> list[Node]:
    """The nodes that the results depend on, each after its inputs."""
    seen, waiting = set(results), list(results)
    while waiting:
        for node in waiting.pop().inputs:
            if node not in seen:
                seen.add(node)
                waiting.append(node)
    return sorted(seen, key=lambda node: node.number)
