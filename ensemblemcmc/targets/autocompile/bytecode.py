"""A function's bytecode as blocks of operations that are the same in Python 3.11 to 3.13.

No source text is needed. Exception handlers are left out, since compiled code never raises: it
gives the point to Python.
"""

import collections
import dis
import functools
import itertools
import re
import sys
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

_IGNORED = {"CACHE", "COPY_FREE_VARS", "EXTENDED_ARG", "MAKE_CELL", "NOP", "PRECALL", "RESUME"}
_LOADS = {"LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_DEREF", "LOAD_CLOSURE"}
_BRANCHES = {"FOR_ITER", "POP_JUMP_IF_FALSE", "POP_JUMP_IF_TRUE"}
_JUMPS = {"GOTO", *_BRANCHES}
_ENDS = {"RETURN_VALUE", "RAISE_VARARGS", "RERAISE", *_JUMPS}
_COERCES_TO_BOOL = 16 if sys.version_info >= (3, 13) else 0
FUNCTION_PARTS = {8: "cells", 4: "annotations", 2: "keywords", 1: "defaults"}


class Operation(NamedTuple):
    name: str
    argument: Any
    line: int


class Block(NamedTuple):
    operations: list[Operation]
    successors: list[int]  # the target of its jump, then the block that follows it


class Graph(NamedTuple):
    blocks: dict[int, Block]  # each after all that lead to it, except by a jump back
    loops: dict[int, set[int]]  # the blocks of each loop, by its first block
    live: dict[int, set[str]]  # the variables that each block, or a later one, reads
    reused: set[str]  # variables that may be read more than once


def _simplified(instruction: dis.Instruction) -> list[tuple[str, Any]]:
    name = re.sub(r"_(FORWARD|BACKWARD)(_NO_INTERRUPT)?", "", instruction.opname)
    flags, value = instruction.arg or 0, instruction.argval
    # A call drops the NULL beside its function, so the order of the two does not matter.
    null = [("PUSH_NULL", None)]
    match name:
        case _ if name in _IGNORED:
            return []
        case _ if name in _LOADS:
            return [("LOAD", value)]
        case "JUMP":
            return [("GOTO", value)]
        case "STORE_FAST" | "STORE_DEREF":
            return [("STORE", value)]
        case "LOAD_FAST_LOAD_FAST" | "STORE_FAST_LOAD_FAST" | "STORE_FAST_STORE_FAST":
            return list(zip(name.split("_")[::2], value, strict=True))
        case "LOAD_GLOBAL":
            return null * (flags & 1) + [(name, value)]
        case "LOAD_METHOD":
            return [("LOAD_ATTR", value), *null]
        case "LOAD_ATTR" if sys.version_info >= (3, 12):
            return [(name, value)] + null * (flags & 1)
        case "KW_NAMES":
            return [(name, flags)]
        case "RETURN_CONST":
            return [("LOAD_CONST", value), ("RETURN_VALUE", None)]
        case "RETURN_GENERATOR":
            return [("LOAD_CONST", None)]
        case "BINARY_SLICE" | "STORE_SLICE":
            return [("BUILD_SLICE", 2), (name.replace("SLICE", "SUBSCR"), None)]
        case "BINARY_OP":
            return [(name, instruction.argrepr)]
        case "COMPARE_OP":
            return [("BINARY_OP", value)] + [("TO_BOOL", None)] * bool(flags & _COERCES_TO_BOOL)
        case "CALL_INTRINSIC_1":
            return [(instruction.argrepr.removeprefix("INTRINSIC_"), None)]
        case "MAKE_FUNCTION":
            parts = [part for part in FUNCTION_PARTS if flags & part]
            return [(name, None)] + [("SET_FUNCTION_ATTRIBUTE", part) for part in parts]
        case "END_FOR":  # a finished loop leaves nothing on our stack, and 3.13 pops it next
            return null * (dis.stack_effect(instruction.opcode) == -1)
        case "POP_JUMP_IF_NONE" | "POP_JUMP_IF_NOT_NONE":
            return [("LOAD_CONST", None), ("IS_OP", "NOT" in name), ("POP_JUMP_IF_TRUE", value)]
        case "JUMP_IF_TRUE_OR_POP" | "JUMP_IF_FALSE_OR_POP":
            return [("COPY", 1), ("POP_" + name.removesuffix("_OR_POP"), value), ("POP_TOP", None)]
    return [(name, value)]


def _blocks(code: types.CodeType) -> dict[int, Block]:
    """All blocks, labelled by the number of their first operation."""
    operations: list[Operation] = []
    labels, line = {}, code.co_firstlineno
    for instruction in dis.get_instructions(code):
        labels[instruction.offset] = len(operations)
        line = (instruction.positions and instruction.positions.lineno) or line
        operations += [Operation(*step, line) for step in _simplified(instruction)]
    starts = {0, len(operations)} | {labels[op.argument] for op in operations if op.name in _JUMPS}
    starts |= {i + 1 for i, op in enumerate(operations) if op.name in _ENDS}
    blocks = {}
    for start, stop in itertools.pairwise(sorted(starts)):
        body = operations[start:stop]
        last = body[-1]
        successors = [labels[last.argument]] if last.name in _JUMPS else []
        if last.name not in _ENDS:
            body.append(last._replace(name="GOTO"))
        if last.name not in _ENDS or last.name in _BRANCHES:
            successors.append(stop)
        blocks[start] = Block(body, successors)
    return blocks


def _postorder(blocks: dict[int, Block], label: int, seen: set[int]) -> Iterator[int]:
    seen.add(label)
    for successor in blocks[label].successors:
        if successor not in seen:
            yield from _postorder(blocks, successor, seen)
    yield label


def _loops(blocks: dict[int, Block]) -> dict[int, set[int]]:
    sources = collections.defaultdict(list)
    for label, block in blocks.items():
        for successor in block.successors:
            sources[successor].append(label)
    loops, rank = {}, {label: i for i, label in enumerate(blocks)}
    for header in blocks:
        if waiting := [label for label in sources[header] if rank[label] >= rank[header]]:
            loops[header] = body = {header}
            while waiting:
                if (label := waiting.pop()) not in body:
                    body.add(label)
                    waiting += sources[label]
    return loops


def _liveness(blocks: dict[int, Block]) -> dict[int, set[str]]:
    live: dict[int, set[str]] = {label: set() for label in blocks}
    before = None
    while live != before:
        before = dict(live)
        for label, block in reversed(blocks.items()):
            live[label] = names = set().union(*(live[successor] for successor in block.successors))
            for operation in reversed(block.operations):
                if operation.name == "STORE":
                    names.discard(operation.argument)
                elif operation.name in ("LOAD", "LOAD_FAST_AND_CLEAR"):
                    names.add(operation.argument)
    return live


@functools.lru_cache(maxsize=256)
def read(code: types.CodeType) -> Graph:
    blocks = _blocks(code)
    blocks = {label: blocks[label] for label in reversed(list(_postorder(blocks, 0, set())))}
    loops = _loops(blocks)
    looped = set().union(*loops.values())
    reads: collections.Counter[str] = collections.Counter()
    for label, block in blocks.items():
        names = [operation.argument for operation in block.operations if operation.name == "LOAD"]
        reads.update(names * (2 if label in looped else 1))
    return Graph(blocks, loops, _liveness(blocks), {name for name in reads if reads[name] > 1})
