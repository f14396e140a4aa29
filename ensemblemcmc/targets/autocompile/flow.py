"""Branches and loops of one call, written as structured code.

Python has no `goto`, so blocks are written in order, each under a test of a variable that names
the next one. LLVM turns these tests back into jumps.
"""

import contextlib
from abc import ABC, abstractmethod
from typing import NamedTuple

from ensemblemcmc.targets.autocompile.bytecode import Block, Graph
from ensemblemcmc.targets.autocompile.merging import Merge, Variables
from ensemblemcmc.targets.autocompile.values import INT, Series
from ensemblemcmc.targets.autocompile.writer import Gap, Writer, size

RETURN = -1
SEARCH_TRIPS = 4  # a guess, for a loop that ends when it has found something
MOST_TRIPS = 1_000_000  # of a `while` loop. Python, which Ctrl-C can stop, then takes the point


class Edge(NamedTuple):
    """A jump to a block that is not written yet."""

    variables: Variables
    gap: Gap
    fork: str


class Flow(ABC):
    """Walks a graph. The entries of Python's stack are variables too, keyed by their depth."""

    def __init__(self, w: Writer, graph: Graph) -> None:
        self.w, self.graph = w, graph
        self._next = w.name()
        self._edges: dict[int, list[Edge]] = {}

    @abstractmethod
    def interpret(self, block: Block, variables: Variables) -> None:
        """Write one block, ending in calls of `jump`."""

    def walk(self, variables: Variables) -> Variables | None:
        """Write all blocks. Gives the variables of the jumps to `RETURN`, if there are any."""
        self.jump(0, variables)
        self._region(list(self.graph.blocks))
        return self._arrive(RETURN) if self._edges else None

    def jump(self, label: int, variables: Variables) -> None:
        live = self.graph.live.get(label, ())
        kept = {key: value for key, value in variables.items() if type(key) is int or key in live}
        self._edges.setdefault(label, []).append(Edge(kept, self.w.gap(), self.w.fork()))
        self.w.emit(f"{self._next} = {label}")

    def _region(self, labels: list[int]) -> None:
        for label in labels:
            if label in self._edges:
                (self._loop if label in self.graph.loops else self._block)(label)

    def _take(self, label: int) -> list[Edge]:
        edges = self._edges.pop(label, [])
        self.w.forks -= {edge.fork for edge in edges}
        return edges

    def _merge(self, edges: list[Edge]) -> Merge:
        merge = Merge(self.w, edges[0].variables)
        for edge in edges[1:]:
            merge.admit(edge.variables)
        return merge

    def _arrive(self, label: int) -> Variables:
        merge = self._merge(edges := self._take(label))
        for edge in edges:
            merge.connect(edge.variables, edge.gap)
        return merge.variables

    def _block(self, label: int) -> None:
        variables = self._arrive(label)
        guard = f"if {self._next} == {label}:"
        with self.w.block(guard) if self._edges else contextlib.nullcontext():
            self.interpret(self.graph.blocks[label], variables)

    def _loop(self, header: int) -> None:
        members = self.graph.loops[header] - {header}
        body = [label for label in self.graph.blocks if label in members]
        series = None
        if self.graph.blocks[header].operations[0].name == "FOR_ITER":
            entry = self._edges[header][0].variables
            series = entry[max(key for key in entry if type(key) is int)].series
        if not (series and self.w.unrolls(series)):
            self._repeat(header, body, series)
        while header in self._edges:
            self._block(header)
            self._region(body)

    def _repeat(self, header: int, body: list[int], series: Series | None) -> None:
        """Write a loop, again with wider variables until they hold what its body leaves in them."""
        w = self.w
        merge = self._merge(entries := self._take(header))
        trips = size((series.length,)) if series else SEARCH_TRIPS
        exits = {s for label in body for s in self.graph.blocks[label].successors} - {header, *body}
        if any(self.graph.live[label] for label in exits):
            trips = min(trips, SEARCH_TRIPS)
        patience = None if series else w.let(str(MOST_TRIPS), INT).code
        waiting, before, gap = self._edges, (w.python_ns, w.compiled_ns, w.forks), w.gap()
        widened = True
        while widened:
            gap.lines.clear()
            w.python_ns, w.compiled_ns, w.forks = before
            self._edges, inside, revisions = {}, w.fork(), len(w.revised)
            with w.filling(gap), w.block(f"while {self._next} == {header}:", trips):
                if patience:
                    w.emit(f"{patience} -= 1")
                    w.require(f"{patience} > 0")
                self.interpret(self.graph.blocks[header], merge.variables)
                self._region(body)
            returns = self._take(header)
            w.forks -= {inside}
            widened = sum(merge.admit(e.variables) for e in returns) > 0
            widened |= any(inside not in forks for forks in w.revised[revisions:])
        for edge in entries + returns:
            merge.connect(edge.variables, edge.gap)
        for label, edges in waiting.items():
            self._edges[label] = edges + self._edges.get(label, [])
