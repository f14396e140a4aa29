"""Reverse-mode differentiation, into a graph of the operations that the machine has."""

from collections import defaultdict
from typing import Any

import numpy as np

from ensemblemcmc.targets.gradients.tracing.graph import (
    Graph,
    Node,
    Piece,
    Shape,
    ancestry,
    compact,
    places,
)
from ensemblemcmc.targets.gradients.tracing.routines import ADJOINTS
from ensemblemcmc.targets.gradients.tracing.rules import RULES


class Lowered(Graph):
    """Expands the rules' formulas as nodes are made, and finds cheaper equivalents."""

    def elementwise(self, name: str, inputs: tuple[Node, ...], shape: Shape) -> Node:
        cheaper = _simplify(name, inputs)
        if cheaper is not None and cheaper.shape == shape:
            return cheaper
        formula = RULES[name].value
        if callable(formula) and name != "_scale":  # which is everywhere, and best kept one step
            return formula(*inputs)
        return self.node(name, inputs, shape)

    def routine(self, routine: Any, inputs: tuple[Node, ...], shape: Shape) -> Node:
        return super().routine(routine, tuple(map(self.held, inputs)), shape)

    def held(self, node: Node) -> Node:
        """The node in a form that has memory of its own, as a take has not."""
        return self.scatter(node.shape, [(node, places(node.shape))]) if node.op == "take" else node


def _number(node: Node) -> float | None:
    return node.detail.item() if node.is_constant and node.size == 1 else None


def _simplify(name: str, inputs: tuple[Node, ...]) -> Node | None:
    a, b = inputs[0], inputs[-1]
    match name, _number(a), _number(b):
        case ("add" | "subtract", _, 0) | ("multiply" | "divide" | "power", _, 1):
            return a
        case ("add", 0, _) | ("multiply", 1, _):
            return b
        case ("subtract", 0, _) | ("multiply", -1, _):
            return -b
        case "multiply", _, -1:
            return -a
        case "negative", _, _ if a.op == "negative":
            return a.inputs[0]
        case "add", _, _ if b.op == "negative":
            return a - b.inputs[0]
        case "multiply", None, float():
            return b * a
        case "multiply", float(), _ if b.op == "multiply" and _is_power_of_two(b.inputs[0]):
            return (a * b.inputs[0]) * b.inputs[1]
        case "divide", _, _ if (b.is_constant or b.size < a.size) and _has_reciprocal(b):
            return a * (1 / b)
        case "power", _, float(n) if n in (2, 3, 4, 5, 6, 7, 8):
            return a ** (n // 2) * a ** (n - n // 2)
        case "power", _, 0.5:
            return np.sqrt(a)
        case "power", _, 1.5:
            return a * np.sqrt(a)
        case "power", _, float(n) if n in (-0.5, -1, -1.5, -2, -3, -4):
            return 1 / a**-n
        case "_scale", _, _ if (a.is_constant and a.detail.all()) or (
            b.is_constant and np.isfinite(b.detail).all()
        ):
            return a * b
        case "where", _, _ if a.is_constant and a.detail.all():
            return inputs[1]
    return None


def _is_power_of_two(node: Node) -> bool:
    return abs(_number(node) or 0) in (0.25, 0.5, 2, 4)


def _has_reciprocal(node: Node) -> bool:
    return not node.is_constant or bool((np.abs(node.detail) > 1e-300).all())


def differentiate(result: Node) -> tuple[Node, Node]:
    """The value and the gradient of a scalar, in a new graph."""
    graph, nodes = Lowered(result.graph.position.size), ancestry(result)
    values: dict[Node, Node] = {}
    for node in nodes:
        values[node] = graph.like(node, [values[source] for source in node.inputs])

    # What each node's users contribute to its derivative. One that needs no summing or moving is
    # an addend, and may have fewer elements than the node, as if broadcast.
    addends: dict[Node, list[Node]] = defaultdict(list, {result: [graph.constant(1.0)]})
    pieces: dict[Node, list[Piece]] = defaultdict(list)

    def contribute(source: Node, part: Node, shape: Shape) -> None:
        if shape == source.shape:
            addends[source].append(part)
        else:
            pieces[source].append((part, places(source.shape, shape)))

    for node in reversed(nodes):
        if not node.inputs or not (node in addends or node in pieces):
            continue
        moved = [graph.scatter(node.shape, pieces.pop(node))] if node in pieces else []
        weight = sum(addends.pop(node, []) + moved, graph.zero)
        inputs = [values[source] for source in node.inputs]
        if node.op == "take":
            pieces[node.inputs[0]].append((weight, node.detail))
        elif node.op == "scatter":
            spread = places(weight.shape, node.shape).ravel() if weight.shape else None
            for source, indices in zip(node.inputs, node.detail, strict=True):
                part = weight if spread is None else graph.take(weight, spread[compact(indices)])
                contribute(source, part, indices.shape)
        elif node.op == "routine":
            weight = graph.take(weight, places(weight.shape, node.shape))
            parts = ADJOINTS[node.detail](weight, values[node], *inputs)
            for source, adjoint in zip(node.inputs, parts, strict=True):
                if adjoint is not None:
                    contribute(source, adjoint, source.shape)
        elif rule := RULES[node.op].partials:
            partials: Any = rule(values[node], *inputs)
            partials = partials if type(partials) is tuple else (partials,)
            for source, partial in zip(node.inputs, partials, strict=True):
                if partial is not None and not source.is_constant:
                    contribute(source, _chain(node.op, weight, partial), node.shape)

    position = result.graph.position
    whole = [(part, places(position.shape)) for part in addends[position]]
    return graph.held(values[result]), graph.scatter(position.shape, whole + pieces[position])


def _chain(op: str, weight: Node, partial: Any) -> Node:
    if op == "where":  # here the partial is the factor whose zero must win
        return weight.apply("where", partial, weight, 0)
    return weight.apply("_scale", weight, partial)
