"""Python's own constructs give Python's values."""

import collections
import dataclasses
import functools
import math

import numpy as np
import pytest

T = np.linspace(0.1, 5, 40)
Y = np.sin(T)
NAMES = ["a", "b", "c", "d"]
BOUNDS = {"a": (0, 1), "b": (-1.0, 2), "c": (0, np.inf), "d": (-3, 3)}
SETS = [(T, Y), (T[:7], Y[:7]), (T[::3], Y[::3])]
MIXED = [0, 0.5] * 30
COUNT, MODE, VERBOSE = 2, "log", False
LIGHT, SUN = 299792458, 2 * 10**30
CASES = []


def case(function):
    CASES.append(function)
    return function


@case
def branches(x):
    a, b, c, d = x
    if not (0 < a < 1 and (b > 0 or c > 0)):
        return -np.inf
    elif d > 0.5:
        total = 0
    else:
        total = a if b > c else -b
    return total + max(0, c) - min(a, b, 0.3) + (a > 0.5) * 2.0 + (a and +b)


@case
def loops(x):
    total = 0
    for i in range(len(T) - 1, 0, -2):
        if Y[i] < -0.9:
            continue
        for j, value in enumerate(x, 1):
            if value > T[i]:
                break
            total += value * j
        else:
            total -= 1
    return total


@case
def while_loop(x):
    guess, steps = 1.0, 0
    while abs(guess * guess - x[0]) > 1e-6:
        guess, steps = (guess + x[0] / guess) / 2, steps + 1
        if steps == 3:
            continue
        if steps > 50:
            return -math.inf
    return guess + steps


@case
def swapped_in_a_loop(x):
    a, b, previous, total = x[0], x[1], x * 0, 0.0
    for t in T:
        a, b = b, a / 2 + t
        current = x * a
        total += np.sum(current - previous / 2)
        previous = current
    return total


@case
def unpacking(x):
    first, *middle, last = x
    (p, q), r = x[:2], [*middle, 1.0, *x[3:]]
    return first * middle[1] - last + p * q + r[2] + len(r) + sum((*middle, 2))


@case
def comprehensions(x):
    t = x[3]
    kept = [x[0] * t for t in T if t > x[1]]
    grid = [a * b for a in x for b in (1, 2.5)]
    return sum(kept) + len(kept) + np.sum(np.array(grid)) + t + max(v * v for v in x)


@case
def recurrence(x):
    levels = [0]
    for y in Y:
        levels.append(x[0] * levels[-1] + y)
    for _ in range(100):
        levels.append(levels[len(levels) // 2] / 2)
    return np.sum(np.array(levels) * 1.0)


@case
def list_read_before_it_grows(x):
    seen, total = [], 0.0
    while True:
        if len(seen) > 5:
            return total + sum(seen)
        seen.append(x[0] + len(seen))


@case
def dictionaries(x):
    p = dict(zip(NAMES, x, strict=True))
    for name, (low, high) in BOUNDS.items():
        if not low < p[name] < high:
            return -np.inf
    q = {name: 2 * value for name, value in p.items()}
    r = {"scale": 2.0, **q}
    r["a"] = 7
    r.update(zip(NAMES[1:2], x[3:], strict=True), offset=1)
    return keywords(**r) + p.get("e", 1.5) + ("a" in p) * 1.0 + (MODE not in ("x", "y")) * 1.0


def keywords(a, b, *, c, scale=1.0, offset=3.0, **others):
    return (a + 2 * b + 3 * c) * scale + offset + others["d"]


@case
def lists_of_arrays(x):
    peaks = []
    for i in range(COUNT):
        peaks.append(peak(T, *x[2 * i : 2 * i + 2]))
    total = sum(peak(T, *row) for row in x.reshape(-1, 2))
    for i in range(len(SETS)):
        t, y = SETS[i]
        total += np.sum(y - t * x[i])
    return np.sum(total * np.sum(peaks, axis=0))


def peak(t, centre, height):
    return height * np.exp(-((t - centre) ** 2))


@case
def nested_functions(x):
    a = x[0]

    def model(t: float, power=2, *, shift=0.5):
        return a * t**power + shift

    return np.sum(model(T) + (lambda u: u * x[1])(model(2.0, 3)))


@case
def options(x, weights=None):
    if VERBOSE:
        print(x)
    if weights is not None:
        return 0.0
    return np.log(x[0]) if MODE.upper() == "LOG" else x[0]


@case
def exceptions(x):
    assert x[3] != 1, "one"
    if x[2] < 0:
        raise ValueError(f"negative: {x[2]:.3f}")
    if x[2] > 1:
        print(f"too large: {x[2]}")
        return -np.inf
    try:
        with np.errstate(divide="ignore"):
            value = math.log(x[0]) + 1 / float(x[1])
    except (ValueError, ZeroDivisionError):
        return -1.0
    finally:
        offset = 2
    return value + offset


@case
def edits_in_place(x):
    x[0] = 2 * x[0]
    model = np.zeros_like(T)
    alias, view, before = model, model[5:20:2], model + 1
    alias += x[0] * T
    view *= x[1]
    model[1:] = model[:-1]
    model[model > 1] -= x[2]
    model[[0, 0, -1]] += 1
    return np.sum(model * before * T) + view[2]


@case
def integers(x):
    k = int(x[0] * 10)
    return k // 3 + k % -4 + 2 ** abs(k) + (-k) ** 3 + math.floor(x[1]) + round(x[2]) + T[k] + k / 7


@case
def huge_integers(x):
    return x[0] * LIGHT**3 / 10**25 + np.sum(x / SUN) * float(SUN) + 10**-COUNT + 1 / float("inf")


@case
def floats(x):
    a, b = float(x[0]), float(x[1])
    return a**b + a // b + a % b + 10 ** x[2] + x[3] ** -2 + np.sum(x**0.5 % 0.3)


@case
def mixed_list(x):
    return np.sum(x[0] * np.array(MIXED)) + MIXED[3] + sum(m * x[1] for m in MIXED)


@case
def one_element(x):
    return -(x[:1] ** 2)


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_construct(check, function):
    check(function)


@dataclasses.dataclass
class Model:
    data: tuple
    scale: float = 2.0
    OFFSET = 1.5

    @property
    def variance(self):
        return self.scale**2

    @staticmethod
    def line(t, slope):
        return slope * t

    @classmethod
    def offset(cls):
        return cls.OFFSET

    def log_prob(self, x, weight=1.0):
        residuals = self.data.y - self.line(self.data.t, x[0]) - self.offset()
        return -weight * np.sum(residuals**2) / self.variance

    __call__ = log_prob


MODEL = Model(collections.namedtuple("Data", "t y")(T, Y))


@pytest.mark.parametrize(
    "function", [MODEL, MODEL.log_prob, functools.partial(Model.log_prob, MODEL, weight=1.0)]
)
def test_objects(check, function):
    check(function)
    check(function, weight=0.5)


def test_emcees_wrapper(check):
    wrapper = pytest.importorskip("emcee.ensemble")._FunctionWrapper
    check(wrapper(wrapper(MODEL.log_prob, [], {"weight": 3.0}), None, None))
    check(wrapper(lambda x, t, y: np.sum(x[0] * t - y), [T, Y], {}))


def test_named_parameters(check):
    names = {"slope": 0, "peak": [1, 2], "unused": 3}

    def density(p):
        return np.sum(p["slope"] * T + peak(T, *p["peak"]))

    check(lambda x: density({name: x[index] for name, index in names.items()}))


def test_a_function_without_source(check):
    namespace = {"np": np}
    exec("def typed(x):\n    return -np.sum(x**2)", namespace)
    check(namespace["typed"])


def test_data_in_any_layout(check):
    matrix = np.arange(120.0).reshape(3, 40)
    table = np.zeros(40, [("t", float), ("flag", bool), ("n", int)])
    aligned = np.zeros(40, [("t", float), ("n", int)])
    aligned["t"], aligned["n"], table["flag"] = T, np.arange(40), T > 2

    def density(x, a, b, c, d, rows):
        return np.sum((a * b + c * x[0] + d + rows["t"] * rows["n"])[:, table["flag"]])

    check(
        density,
        np.asfortranarray(matrix),
        T[::-1],
        np.broadcast_to(T, (3, 40)),
        np.array(2),
        aligned,
    )


@pytest.mark.parametrize(
    ("function", "position"),
    [
        (lambda x: T[int(x[0])], 40.0),
        (lambda x: T[int(x[0])], -41.0),
        (lambda x: np.sum(T[np.arange(3) * int(x[0])]), 20.0),
        (lambda x: np.sum(T[: int(x[0])] * Y), 3.0),
        (lambda x: 1.0 * 10 ** int(x[0]), -2.0),
        (lambda x: 1.0 * int(x[0]) ** 3, 299792458.0),
        (lambda x: np.sum(np.zeros(int(x[0]))), 1e14),
        (lambda x: np.linalg.cholesky(np.eye(2) * x[0])[0, 0], -1.0),
        (lambda x: x[0], np.inf),
    ],
)
def test_what_python_has_to_decide(compiled, function, position):
    assert compiled(function)(np.full(4, position)) is None


def test_a_complaint_is_left_to_python(compiled):
    assert compiled(exceptions)(np.full(4, 2.0)) is None


def test_an_endless_loop_is_left_to_python_which_can_be_interrupted(compiled):
    def endless(x):
        while x[0] > 0:
            pass
        return 0.0

    assert compiled(endless)(np.ones(4)) is None
