import functools
import gc
from typing import NamedTuple

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba.core.registry import cpu_target

from ensemblemcmc.compiling import native
from ensemblemcmc.compiling.callbacks import bind
from ensemblemcmc.compiling.jit import dispatcher, jitable

LEAVES = True, 3, 0.5, 1j, np.int8(1), np.float32(1), np.complex64(1), np.ones(()), np.ones((2, 3))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.recursive(st.sampled_from(LEAVES), lambda items: st.lists(items, max_size=4).map(tuple)))
def test_packed_values_are_as_long_as_numbas(value):
    context, numba_type = cpu_target.target_context, numba.typeof((value,))
    size = context.get_abi_sizeof(context.get_data_type(numba_type))
    assert native.packer(numba_type)((value,))[1].nbytes == size


class Mixed(NamedTuple):
    flag: bool
    matrix: np.ndarray
    small: tuple
    empty: tuple
    number: complex


def test_compiled_code_reads_what_was_bound():
    @jitable
    def read(row, column, mixed, out):
        out[0], out[1], out[2] = mixed.flag, mixed.matrix[row, column], mixed.matrix.size
        out[3], out[4], out[5] = mixed.small[0], mixed.small[1], mixed.number.imag
        return len(mixed.matrix)

    matrix, out = np.arange(24.0).reshape(4, 6)[::-2, 1::2], np.zeros(6)
    mixed = Mixed(True, matrix, (np.int8(-3), np.float32(1.5)), (), 2 + 7j)
    assert bind(read, mixed, out)(1, 2) == 2
    assert out.tolist() == [1, matrix[1, 2], 6, -3, 1.5, 7]


def test_values_that_only_numba_can_lay_out_are_bound_too():
    @jitable
    def read(first, second, text):
        return len(text) + first

    assert bind(read, "four")(1) == 5


def test_a_callee_reaches_its_python_constants(capsys):
    @jitable
    def complain(x):
        print("got", x)
        if x < 0:
            raise ValueError("negative", x)

    caller = dispatcher(lambda x: complain(x), ())
    with pytest.raises(ValueError, match="'negative', -2"):
        caller(-2)
    assert capsys.readouterr().out == "got -2\n"


@pytest.mark.parametrize("was_collecting", [False, True])
def test_a_failed_compilation_leaves_the_collector_as_it_was(was_collecting):
    (gc.enable if was_collecting else gc.disable)()
    try:
        with pytest.raises(numba.TypingError):
            dispatcher(lambda x: x.nothing, ())(1)
        assert gc.isenabled() == was_collecting
    finally:
        gc.enable()


def test_a_row_of_a_structured_array_is_read_with_its_neighbours():
    @jitable
    def read(first, second, star, flag, last):
        return star["count"] + flag + last

    catalogue = np.array([(0.5, 20, 2.5)], [("ra", "f8"), ("count", "i8"), ("dec", "f8")])
    assert bind(read, catalogue[0], True, 300)() == 321


def test_a_function_that_borrows_the_name_of_one_of_ours_is_not_cached():
    for number in 1, 2:
        function = functools.wraps(native.kind_of)(lambda first, second: number)  # noqa: B023
        del function.__wrapped__
        assert bind(jitable(function))() == number
