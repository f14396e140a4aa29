"""Fuse a graph's operations into loops, and give what passes between loops a place in memory.

A loop runs over the longest axis, inside one over the rows that the other axes make. Arrays are
laid out in that order, so both products with a data matrix read the same contiguous copy.
"""

import functools
import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ensemblemcmc.targets.gradients.tracing.graph import Node, Shape, ancestry, compact, places
from ensemblemcmc.targets.gradients.tracing.rules import RULES
from ensemblemcmc.targets.gradients.tracing.stages import Access, Loop, Row, Step, Tape, record_tape

MOST_LANES = 16  # a loop reads and writes whole vectors, so memory ends with this much to spare
CACHE_LINE = 8
#: Recurrences make more small operations than are worth compiling. Those of up to so many elements
#: are interpreted if there are more than so many.
MOST_COMPILED = {16: 400, 256: 2000}


class Slot(NamedTuple):
    constant: bool
    start: int
    shape: Shape

    def addresses(self, indices: np.ndarray) -> np.ndarray:
        """Where the elements at these flat indices are."""
        if len(self.shape) < 2:
            return self.start + indices
        order, coordinates = _order(self.shape), np.unravel_index(indices, self.shape)
        stored = [coordinates[axis] for axis in order]
        return self.start + np.ravel_multi_index(stored, sorted(self.shape))

    def view(self, constants: np.ndarray, scratch: np.ndarray) -> np.ndarray:
        flat = (constants if self.constant else scratch)[self.start :][: int(np.prod(self.shape))]
        return flat.reshape(sorted(self.shape)).transpose(np.argsort(_order(self.shape)))


class Code(NamedTuple):
    """All that machine code depends on. A routine is called between each two segments."""

    segments: tuple[tuple[Loop | Tape, ...], ...]
    position: Slot
    value: Slot
    gradient: Slot
    sums: int  # this much at the start of the scratch begins as zeros


class Program(NamedTuple):
    code: Code
    constants: np.ndarray
    tables: np.ndarray
    scratch_size: int
    routines: list[tuple[Any, list[Slot]]]  # each with its inputs and then its result


def lanes_for(length: int) -> int:
    return MOST_LANES if length >= 64 else min(8, 1 << (length - 1).bit_length())


def _order(shape: Shape) -> list[int]:
    return sorted(range(len(shape)), key=shape.__getitem__)


class _Task(NamedTuple):
    """An element-wise node, a routine, or one piece of a scatter."""

    node: Node
    piece: int | None = None

    @property
    def inputs(self) -> tuple[Node, ...]:
        return self.node.inputs if self.piece is None else (self.node.inputs[self.piece],)

    @property
    def shape(self) -> Shape:
        return self.node.shape if self.piece is None else self.node.detail[self.piece].shape


@functools.cache
def _extent(shape: Shape) -> tuple[int, Shape]:
    """Equal for shapes that can share a loop, and smaller for a shorter loop."""
    return int(np.prod(shape)), tuple(sorted(length for length in shape if length > 1))


def _stages(nodes: list[Node]) -> Iterator[list[_Task]]:
    """Tasks that can share a loop. Short loops go first, so that a long one finds most to do."""
    tasks: list[_Task] = []
    for node in nodes:
        if node.op == "scatter":
            tasks += [_Task(node, piece) for piece in range(len(node.inputs))]
        elif node.op in RULES or node.op == "routine":
            tasks.append(_Task(node))
    # A task waits for an input's step if they can share a loop, or else for all of the input.
    on_step: dict[Node, list[int]] = defaultdict(list)
    on_whole: dict[Node, list[int]] = defaultdict(list)
    extents = [
        (0, (i,)) if t.node.op == "routine" else _extent(t.shape) for i, t in enumerate(tasks)
    ]
    blockers, unfinished = [0] * len(tasks), dict.fromkeys(nodes, 0)
    for i, task in enumerate(tasks):
        unfinished[task.node] += 1
        for node in task.inputs:
            if (source := _source(node)).inputs:
                fuses = node.op in RULES and _extent(node.shape) == extents[i]
                (on_step if fuses else on_whole)[source].append(i)
                blockers[i] += 1
    ready = [(extents[i], i) for i, count in enumerate(blockers) if not count]
    heapq.heapify(ready)

    def release(waiting: list[int]) -> None:
        for i in waiting:
            blockers[i] -= 1
            if not blockers[i]:
                heapq.heappush(ready, (extents[i], i))

    while ready:
        extent, stage = ready[0][0], []
        while ready and ready[0][0] == extent:
            stage.append(task := tasks[heapq.heappop(ready)[1]])
            release(on_step.pop(task.node, []))
        for task in stage:
            unfinished[task.node] -= 1
            if not unfinished[task.node]:
                release(on_whole.pop(task.node, []))
        yield stage


class _Memory:
    """An array that grows at its end."""

    def __init__(self) -> None:
        self.size = 0
        self._parts: list[tuple[int, np.ndarray]] = []

    def reserve(self, size: int) -> int:
        start = self.size + (-self.size % CACHE_LINE if size > 1 else 0)
        self.size = start + size + (lanes_for(size) - 1)
        return start

    def add(self, array: np.ndarray) -> int:
        self._parts.append((start := self.reserve(array.size), array))
        return start

    def build(self, dtype: type) -> np.ndarray:
        whole: np.ndarray = aligned_zeros(self.size + MOST_LANES).view(dtype)
        for start, array in self._parts:
            whole[start : start + array.size] = array.ravel()
        return whole


def aligned_zeros(size: int) -> np.ndarray:
    spacious = np.zeros(size + CACHE_LINE)
    return spacious[-spacious.ctypes.data // 8 % CACHE_LINE :][:size]


class _Planner:
    def __init__(self, value: Node, gradient: Node) -> None:
        self._constants, self._scratch, self._tables = _Memory(), _Memory(), _Memory()
        self._slots: dict[Node, Slot] = {}
        nodes = ancestry(value, gradient)
        for node in nodes:
            if node.op == "scatter":
                self._slot(node)
        sums, stages = self._scratch.size, list(_stages(nodes))
        self._shared = {value}  # read outside the loop that computes it
        for stage in stages:
            own = {task.node for task in stage}
            for task in stage:
                self._shared.update(_source(x) for x in task.inputs if x not in own)

        segments: list[list[Loop | Tape]] = [[]]
        routines = []
        longest = _longest_interpreted(stages)
        for is_short, run in itertools.groupby(stages, lambda stage: _size(stage) <= longest):
            if is_short:
                segments[-1].append(self._tape(itertools.chain(*run)))
                continue
            for stage in run:
                if (node := stage[0].node).op == "routine":
                    routines.append((node.detail, [self._slot(x) for x in (*node.inputs, node)]))
                    segments.append([])
                else:
                    segments[-1].append(self._loop(stage))
        ends = map(self._slot, (value.graph.position, value, gradient))
        code = Code(tuple(map(tuple, segments)), *ends, sums)  # type: ignore[call-arg, arg-type]
        constants, tables = self._constants.build(float), self._tables.build(np.int64)
        self.program = Program(code, constants, tables, self._scratch.size + MOST_LANES, routines)

    def _slot(self, node: Node) -> Slot:
        if node not in self._slots:
            if node.is_constant:
                start = self._constants.add(node.detail.transpose(_order(node.shape)))
            else:
                start = self._scratch.reserve(node.size)
            self._slots[node] = Slot(node.is_constant, start, node.shape)
        return self._slots[node]

    def _loop(self, stage: list[_Task]) -> Loop:
        steps: list[Step] = []
        computed: dict[Node, int] = {}
        loaded: dict[tuple[Node, Shape], int] = {}

        def step(*fields: Any) -> int:
            steps.append(Step(*fields))
            return len(steps) - 1

        def read(node: Node, shape: Shape) -> int:
            if node not in computed and (node, shape) not in loaded:
                indices = node.detail if node.op == "take" else None
                loaded[node, shape] = step("load", (), self._access(_source(node), indices, shape))
            return computed[node] if node in computed else loaded[node, shape]

        for task in stage:
            node, shape = task.node, task.shape
            operands = tuple([read(x, shape) for x in task.inputs])
            if task.piece is not None:
                step("accumulate", operands, self._access(node, node.detail[task.piece], shape))
                continue
            computed[node] = step(node.op, operands)
            if node in self._shared:
                step("store", (computed[node],), self._access(node, None, shape))
        size, length = _extent(shape)[0], max(shape, default=1)
        return Loop(size // length, length, tuple(steps))

    def _access(self, node: Node, indices: np.ndarray | None, shape: Shape) -> Access:
        """How a loop of this shape reaches the node's elements at `indices`, or all of them."""
        slot = self._slot(node)
        if not shape and indices is None:
            return Access(slot.constant, 0, slot.start)
        addresses = slot.addresses(places(node.shape) if indices is None else compact(indices))
        shape = shape or (1,)
        addresses = np.array(addresses, ndmin=len(shape), copy=None).transpose(_order(shape))
        ordered, strides = sorted(shape), np.diff(addresses)
        stride = 0 if not strides.any() else 1 if (strides == 1).all() else None
        if stride is None:
            return Access(
                slot.constant, None, self._tables.add(np.broadcast_to(addresses, ordered))
            )
        starts = np.broadcast_to(addresses[..., 0], ordered[:-1])
        start = starts.item() if starts.size == 1 else self._tables.add(starts.copy())
        return Access(slot.constant, stride, start)

    def _tape(self, tasks: Iterable[_Task]) -> Tape:
        rows: list[Row] = []
        for task in tasks:
            node, shape = task.node, task.shape
            sources = [
                self._operands(_source(x), x.detail if x.op == "take" else None, shape)
                for x in task.inputs
            ]
            if task.piece is None:
                op, homes = node.op, self._operands(node, None, shape)
            else:
                op, homes = "add", self._operands(node, node.detail[task.piece], shape)
                sources.insert(0, homes)
            rows += zip([op] * len(homes), homes, *sources, strict=True)
        words, length, phrases = record_tape(rows)
        return Tape(self._tables.add(words), length, phrases)

    def _operands(self, node: Node, indices: np.ndarray | None, shape: Shape) -> list[int]:
        """As `_access`, for a tape."""
        slot = self._slot(node)
        if node.size == 1:
            addresses = [slot.start] * math.prod(shape)
        else:
            spread = np.empty(shape, int)
            spread[...] = slot.addresses(places(node.shape) if indices is None else indices)
            addresses = spread.ravel().tolist()
        return [~address for address in addresses] if slot.constant else addresses


def _size(stage: list[_Task]) -> float:
    return math.inf if stage[0].node.op == "routine" else math.prod(stage[0].shape)


def _longest_interpreted(stages: list[list[_Task]]) -> int:
    def count(longest: int) -> int:
        return sum(len(stage) for stage in stages if _size(stage) <= longest)

    return max((size for size, most in MOST_COMPILED.items() if count(size) > most), default=0)


def _source(node: Node) -> Node:
    return node.inputs[0] if node.op == "take" else node


def schedule(value: Node, gradient: Node) -> Program:
    return _Planner(value, gradient).program
