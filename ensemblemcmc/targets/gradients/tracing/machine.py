"""Compile scheduled loops with Numba's code generator.

The loops go to it as LLVM instructions. That takes a tenth of the time of Python source, and lets
sums be vectorised in a fixed order.
"""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from ensemblemcmc.targets.gradients.tracing.lanes import DOUBLE, INT64, Lanes
from ensemblemcmc.targets.gradients.tracing.rules import where
from ensemblemcmc.targets.gradients.tracing.schedule import Code, Slot, lanes_for
from ensemblemcmc.targets.gradients.tracing.stages import Access, Loop, Step, Tape

#: A segment takes the position, gradient, value, constants, scratch and tables.
SEGMENT = ir.FunctionType(ir.VoidType(), [DOUBLE.as_pointer()] * 5 + [INT64.as_pointer()])
_serial_numbers = itertools.count()


@functools.cache
@global_compiler_lock
def compile_segments(code: Code) -> np.ndarray:
    """The address of each segment's function. Numba keeps machine code until the process ends."""
    name = f"gradient_{next(_serial_numbers)}"
    library = cpu_target.target_context.codegen().create_library(name)
    module = library.create_ir_module(name)
    names = [f"{name}_{i}" for i in range(len(code.segments))]
    for segment_name, segment in zip(names, code.segments, strict=True):
        writer = _Writer(ir.Function(module, SEGMENT, segment_name))
        if segment_name == names[0]:
            writer.begin(code)
        for stage in segment:
            writer.loop(stage) if isinstance(stage, Loop) else writer.tape(stage)
        if segment_name == names[-1]:
            writer.end(code)
        writer.builder.ret_void()
    library.add_ir_module(module)
    library.finalize()
    return np.array([library.get_pointer_to_function(each) for each in names], np.intp)


class _Writer:
    def __init__(self, function: Any) -> None:
        for argument in function.args:
            argument.add_attribute("noalias")
        self.builder = ir.IRBuilder(function.append_basic_block())
        self._position, self._gradient, self._value, *memories, self._tables = function.args
        self._constants, self._scratch = memories

    def begin(self, code: Code) -> None:
        cgutils.memset(self.builder, self._scratch, INT64(8 * code.sums), 0)
        size = INT64(code.position.shape[0])
        cgutils.raw_memcpy(self.builder, self._at(code.position), self._position, size, 8)

    def end(self, code: Code) -> None:
        size = INT64(code.gradient.shape[0])
        cgutils.raw_memcpy(self.builder, self._gradient, self._at(code.gradient), size, 8)
        self.builder.store(self.builder.load(self._at(code.value)), self._value)

    def _at(self, place: Slot | Access, address: Any = None) -> Any:
        memory = self._constants if place.constant else self._scratch
        return self.builder.gep(memory, [INT64(place.start) if address is None else address])

    def _look_up(self, start: int, offset: Any) -> Any:
        builder = self.builder
        return builder.load(builder.gep(self._tables, [builder.add(INT64(start), offset)]))

    def _add_to(self, pointer: Any, addend: Any) -> None:
        total = self.builder.fadd(self.builder.load(pointer, align=8), addend)
        self.builder.store(total, pointer, align=8)

    @contextlib.contextmanager
    def _repeat(self, count: int) -> Iterator[Any]:
        builder = self.builder
        if count == 1:
            yield INT64(0)
            return
        with cgutils.for_range(builder, INT64(count)) as loop:
            yield loop.index

    def loop(self, loop: Loop) -> None:
        builder, width = self.builder, lanes_for(loop.length)
        vector = ir.VectorType(DOUBLE, width)
        with self._repeat(loop.rows) as row:
            starts, sums, values = {}, {}, {}
            for i, (op, _, access) in enumerate(loop.steps):
                if access and access.stride is not None:
                    address = self._look_up(access.start, row) if loop.rows > 1 else None
                    starts[i] = self._at(access, address)
                    if access.stride == 0 and op == "load":
                        values[i] = Lanes.splat(builder, builder.load(starts[i]), width)
                    elif access.stride == 0 and op == "accumulate":
                        sums[i] = cgutils.alloca_once_value(builder, vector([-0.0] * width))

            with self._repeat(-(-loop.length // width)) as block:
                first = builder.mul(block, INT64(width))
                element = builder.add(builder.mul(row, INT64(loop.length)), first)
                for i, (op, operands, access) in enumerate(loop.steps):
                    inputs = [values[operand] for operand in operands]
                    if i in values:
                        continue
                    if access is None:
                        values[i] = inputs[0].apply(op, *inputs)
                        continue
                    if op == "accumulate":
                        inputs = [self._within(inputs[0], first, loop.length)]
                    if access.stride is None:
                        addresses = (self._look_up(access.start + k, element) for k in range(width))
                        pointers = [self._at(access, address) for address in addresses]
                        values[i] = self._one_by_one(pointers, *inputs)
                        continue
                    pointer = builder.bitcast(builder.gep(starts[i], [first]), vector.as_pointer())
                    if op == "load":
                        values[i] = Lanes(builder, builder.load(pointer, align=8))
                    elif op == "store":
                        builder.store(inputs[0].real, pointer, align=8)
                    else:
                        self._add_to(sums.get(i, pointer), inputs[0].real)

            for i, pointer in sums.items():
                self._add_to(starts[i], Lanes(builder, builder.load(pointer)).total())

    def _within(self, addend: Lanes, first: Any, length: int) -> Lanes:
        """Lanes past the end of a row compute nonsense, which must not be added to anything."""
        if length % addend.width == 0:
            return addend
        builder, numbers = self.builder, ir.VectorType(INT64, addend.width)([*range(addend.width)])
        left = Lanes.splat(builder, builder.sub(INT64(length), first), addend.width)
        return where(Lanes(builder, builder.icmp_signed("<", numbers, left.value)), addend, -0.0)

    def _one_by_one(self, pointers: list[Any], addend: Lanes | None = None) -> Any:
        """Load from scattered addresses, or add to them."""
        if addend is None:
            return Lanes.of(self.builder, [self.builder.load(pointer) for pointer in pointers])
        for pointer, scalar in zip(pointers, addend.scalars(), strict=True):
            self._add_to(pointer, scalar)

    def tape(self, tape: Tape) -> None:
        builder = self.builder
        cursor = cgutils.alloca_once_value(builder, INT64(tape.start))
        with self._repeat(tape.length):
            record, done = builder.load(cursor), builder.append_basic_block()
            switch = builder.switch(self._look_up(0, record), done)
            for number, phrase in enumerate(tape.phrases):
                switch.add_case(number, case := builder.append_basic_block())
                builder.position_at_end(case)
                self._phrase(phrase, record)
                words = 1 + sum(step.access is not None for step in phrase)
                builder.store(builder.add(record, INT64(words)), cursor)
                builder.branch(done)
            builder.position_at_end(done)

    def _phrase(self, steps: tuple[Step, ...], record: Any) -> None:
        builder, values = self.builder, dict[int, Lanes]()
        for i, (op, operands, access) in enumerate(steps):
            inputs = [values[operand] for operand in operands]
            if access is None:
                values[i] = inputs[0].apply(op, *inputs)
                continue
            pointer = self._at(access, self._look_up(access.start, record))
            if op == "load":
                values[i] = Lanes.of(builder, [builder.load(pointer)])
            else:
                builder.store(*inputs[0].scalars(), pointer)
