"""Random programs that branch, loop, alias and edit. For speed, translations run uncompiled."""

import math  # noqa: F401
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ensemblemcmc.targets.autocompile import Refusal, kernels
from ensemblemcmc.targets.autocompile.plan import analyse

DATA = np.array([0.3, -0.7, 0.9])
PRELUDE = """
def helper(s, t):
    if s > t:
        return s - t
    return math.sin(t)

def program(x):
    a, b, c = x
    u, v, w = x * 1, DATA + a, x * b
    seen, p = [a], {"k": b}
"""
CHOICES = {
    "S": "a|b|c",
    "A": "u|v|w",
    "s": "{S}|{S}|0|0.5|{A}[1]|math.sin({s} + {s})|({s} if {t} else {s})|helper({s}, {s})"
    "|np.sum({a}) / 4|seen[-1]|len(seen) / 9|p['k']|max({s}, {s})|sum(e * {S} for e in {A}) / 4"
    "|np.sum(np.array([0.5 * e for e in {A}])) / 4",
    "a": "{A}|{A}|{A}[::-1]|DATA|np.sin({a} + {s})|({a} - {a}) / 2|np.array([{s}, {s}, 1.0])",
    "t": "{s} > {s}|{S} < 0|-0.5 < {s} < 0.5|({t} and {t})|({t} or {t})|not {t}",
}
SIMPLE = "{S} = {s}|{S} = {s}|{S}, {S} = {s}, {s}|{S} += {s}|{A} = {a}|{A}, {A} = {A}, {a}"
SIMPLE += "|seen.append({s})"
EDITS = "|{A}[0] = {s}|{A} += {a}|{A}[1:] = {A}[:-1]|p['k'] = {s}"
HEADS = "if {t}:|if {t}:|for {S} in {A}:|for i in range(3):|for {S} in (0.25, {s}):|while"


def expand(rng, template, depth=0):
    class Parts(dict):
        def __missing__(self, kind):
            options = CHOICES[kind].split("|")
            return expand(
                rng, rng.choice(options[: 2 if depth > 1 and kind in "sat" else 99]), depth + 1
            )

    return template.format_map(Parts())


def statements(rng, simple, depth, in_loop):
    for _ in range(rng.randint(1, 3) + 2 * (depth == 0)):
        if depth > 2 or rng.random() < 0.55:
            yield expand(rng, rng.choice(simple))
            continue
        head = expand(rng, rng.choice(HEADS.split("|")))
        if head == "while":
            yield f"n{depth} = 0"
            yield expand(rng, f"while n{depth} < 3 and {{t}}:")
            yield f"    n{depth} += 1"
        else:
            yield head
        is_loop = not head.startswith("if")
        yield from ("    " + s for s in statements(rng, simple, depth + 1, in_loop or is_loop))
        if not is_loop and rng.random() < 0.5:
            yield "    " + rng.choice(["return a + 0.5", *["break", "continue"] * in_loop])
        if rng.random() < 0.3:
            yield "else:"
            yield from ("    " + s for s in statements(rng, simple, depth + 1, in_loop))


def compare(seed):
    """The number of points that the translation of one random program decided."""
    rng = random.Random(seed)
    body = list(statements(rng, (SIMPLE + EDITS * (seed % 2)).split("|"), 0, False))
    body.append("return a + 2 * b + 3 * c + (u + 2 * v + 3 * w) @ DATA + sum(seen) + p['k']")
    source, namespace = PRELUDE + "\n".join("    " + line for line in body), dict(globals())
    exec(source, namespace)
    plan = analyse(namespace["program"], (), np.zeros(3))
    if isinstance(plan, Refusal):
        assert "Error" not in plan.reason, source
        return 0
    plain = {"select": lambda test, a, b: a if test else b, "doubled": kernels.doubled.py_func}
    plain = kernels.NAMESPACE | plain
    exec(f"def translated(table, x, result):\n{plan.source}", plain)
    decided, result = 0, np.zeros(1)
    for x in np.random.default_rng(seed).uniform(-1, 1, (5, 3)):
        if plain["translated"]([plan.inputs.passed], x, result):
            assert result[0] == pytest.approx(namespace["program"](x.copy()), rel=1e-9), source
            decided += 1
    return decided


@settings(max_examples=60)
@given(st.integers(0, 2**32))
def test_a_translation_gives_pythons_values(seed):
    compare(seed)


def test_most_programs_are_translated():
    assert sum(map(compare, range(20))) > 0.5 * 20 * 5
