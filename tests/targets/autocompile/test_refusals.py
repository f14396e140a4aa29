"""What is not provably the same stays in Python, and the refusal names its line."""

import functools
import inspect
import random
import warnings

import numba
import numpy as np
import pytest
from scipy import integrate

from ensemblemcmc.targets.autocompile.plan import analyse

DATA = np.arange(5.0)
MASKED, SINGLE = np.ma.masked_less(DATA, 2), DATA.astype(np.float32)
SPEED_OF_LIGHT, POWER = np.int64(299792458), np.int64(-2)
RNG = np.random.default_rng(0)
LOG, CALLS = [], 0


def counts(x):
    global CALLS
    CALLS += 1  # refused: global
    return 0.0


def logs(x):
    LOG.append(x[0])  # refused: append
    return 0.0


def prints(x):
    if x[0] > 5:
        print("far")  # refused: print
    return 0.0


def edits_data(x):
    view = DATA[1:]
    view += x  # refused: side effect
    return 0.0


def draws(x):
    return x[0] + RNG.normal()  # refused: normal


def draws_globally(x):
    return x[0] + np.random.normal()  # noqa: NPY002  # refused: random


def draws_in_python(x):
    return x[0] + random.gauss(0, 1)  # refused: random


def masked(x):
    return np.sum(MASKED * x[0])  # refused: MaskedArray


def single_precision(x):
    return np.sum(SINGLE * 0.1) * x[0]  # refused: float32


def overflows(x):
    return x[0] / SPEED_OF_LIGHT**3  # refused: overflow


def negative_power(x):
    return x[0] * 10**POWER  # refused: negative


def truncates(x):
    model = np.zeros(3, int)
    model[0] = x[0]  # refused: truncate
    return 1.0 * model[0]


def adds_booleans(x):
    return 1.0 * ((x[0] > 0) + (x[1] > 0))  # refused: booleans


def binds_late(x):
    a = x[0]

    def inner():
        return a

    a = x[1]  # refused: assigned again
    return inner()


def binds_late_in_a_comprehension(x):
    a = x[0]
    functions = [lambda: a for _ in (1, 2)]
    a = x[1]  # refused: assigned again
    return functions[0]()


def edits_what_may_be_a_copy(x):
    flat = np.ravel(x[::2])  # refused: copy
    x[0] = 0.0
    return flat[0]


def reuses_an_iterator(x):
    pairs = zip(x, x, strict=True)  # refused: iterator
    return sum(a for a, _ in pairs) + sum(b for _, b in pairs)


def interleaves(x):
    a = 1.0
    for b in (a * v for v in x):  # refused: generator
        a = b
    return a


def grows_while_read(x):
    queue = [x[0]]
    for item in queue:
        if item < 5:
            queue.append(item + 1)  # refused: looped over
    return 1.0 * len(queue)


def edits_a_dict_sometimes(x):
    p = {"a": x[0]}
    if x[1] > 0:
        p["a"] = 1.0  # refused: dict
    return p["a"]


def traps(x):
    with np.errstate(all="raise"):  # refused: errstate
        return np.log(x[0])


def recurses(x):
    return recurses(x) if x[0] > 1 else 0.0  # refused: recursion


def integrates(x):
    return integrate.quad(np.sin, 0, x[0])[0]  # refused: quad


def blobs(x):
    return x[0], x[1]  # refused: tuple


JITTED = numba.njit(lambda x: x[0] * POWER)  # it freezes its globals, as Python would not


def calls_numba(x):
    return JITTED(x)  # refused: not compiled


def marked_line(function):
    lines, first = inspect.getsourcelines(function)
    for number, line in enumerate(lines, first):
        if "# refused" + ": " in line:
            return number, line.rpartition(": ")[2].strip()
    return None


MARKED = [f for f in globals().copy().values() if inspect.isfunction(f) and marked_line(f)]


@pytest.mark.parametrize("function", MARKED, ids=lambda function: function.__name__)
def test_the_refusal_names_the_line_and_the_cause(refusal, function):
    line, cause = marked_line(function)
    result = refusal(function)
    assert (result.filename, result.line) == (__file__, line)
    assert cause in result.reason
    assert "\n" not in str(result)


def test_the_line_is_in_the_callee(refusal):
    assert refusal(lambda x: 1 + prints(x)).line == marked_line(prints)[0]


def test_analysis_runs_nothing(refusal):
    for function in (counts, logs, edits_data):
        refusal(function)
    assert (CALLS, LOG, DATA.tolist()) == (0, [], [0, 1, 2, 3, 4])


def test_pandas(refusal):
    frame = pytest.importorskip("pandas").DataFrame({"y": DATA})
    assert "DataFrame" in refusal(lambda x, d: np.sum(d["y"] - x[0]), frame).reason
    assert "Series" in refusal(lambda x, y: np.sum(y - x[0]), frame.y).reason
    refusal(lambda x, d: np.sum(d.y.values - x[0]), frame)


def test_an_unknown_distribution_is_named(refusal):
    from scipy import stats

    assert "rice.logpdf" in refusal(lambda x: stats.rice.logpdf(x[0], 2)).reason
    assert "rice.pdf" in refusal(lambda x, prior: prior.pdf(x[0]), stats.rice(2)).reason


def test_objects_that_run_code(refusal):
    class Lazy:
        def __getattr__(self, name):
            return 1.0

        @functools.cached_property
        def cached(self):
            return 1.0

    refusal(lambda x, lazy: lazy.anything, Lazy())
    refusal(lambda x, lazy: lazy.cached, Lazy())
    refusal(functools.cache(lambda x: 0.0))


def test_warnings_that_would_raise(refusal):
    with np.errstate(divide="raise"):
        assert "np.seterr" in refusal(lambda x: np.log(x[0])).reason
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert "warnings" in refusal(lambda x: np.log(x[0])).reason


@pytest.mark.parametrize("dtype", [np.float32, np.longdouble])
def test_other_precisions(dtype):
    if np.dtype(dtype) != np.float64:
        assert "sampling in" in analyse(lambda x: x[0], (), np.ones(2, dtype)).reason


def test_a_huge_structure_is_refused_without_reading_it_all(refusal):
    rows = [(1.0, 2.0)] * 200_000
    assert "array" in refusal(lambda x, rows: rows[0][0] * x[0], rows).reason


def test_the_break_even_falls_as_python_gets_dearer():
    def break_even(function, size):
        return analyse(function, (np.ones(size),), np.ones(2)).break_even

    def whole(x, y):
        return np.sum(np.exp(x[0] * y))

    def one_by_one(x, y):
        return sum(np.exp(x[0] * item) for item in y)

    assert break_even(one_by_one, 500) < break_even(whole, 50) < break_even(whole, 10**5) == np.inf
