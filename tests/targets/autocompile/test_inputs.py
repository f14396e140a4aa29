"""An edit to anything that the function reads is followed, or voids the compiled code."""

import types

import numba
import numpy as np
import pytest

from ensemblemcmc.targets.autocompile import plan

SOURCE = """
import numpy as np
SCALE, COUNT, FLAG, DATA, LONG, SHORT = 2.0, 3, True, np.arange(6.0), [0.5] * 50, [1.0, 2.0]
TABLE = {"a": 1.0}

class Model:
    level = 1.0
    def term(self):
        return self.level
MODEL = Model()

def helper(x, default=1.0):
    return abs(x[0]) * default

def make(cell):
    def density(x):
        total = SCALE * np.sum(DATA[:COUNT]) + sum(LONG) + sum(SHORT) + sum(TABLE.values())
        return total + helper(x) + MODEL.term() + (cell if FLAG else 0.0)
    return density
density = make(1.0)
"""
X = np.full(4, 0.5)
FOLLOWED = [
    "SCALE = 3.5",
    "SCALE = np.float64(3.5)",
    "COUNT = 5",
    "DATA[1] = 7",
    "DATA = DATA + 1",
    "SHORT[0] = 4.0",
    "TABLE['a'] = 2.0",
    "MODEL.level = 5.0",
    "Model.level = 6.0",
    "density.__closure__[0].cell_contents = 8.0",
]
VOIDING = [
    "SCALE = 3",
    "SCALE = np.ones(2)",
    "del SCALE",
    "COUNT = 2**70",
    "FLAG = False",
    "DATA = np.arange(7.0)",
    "DATA = DATA[::-1]",
    "DATA = np.ma.array(DATA)",
    "DATA.resize(2, refcheck=False)",
    "LONG[7] = 1.0",
    "SHORT.append(1.0)",
    "TABLE['b'] = 2.0",
    "helper = lambda x: 0.0",
    "helper.__defaults__ = (2.0,)",
    "helper.__code__ = (lambda x, default: 0.0).__code__",
    "Model.term = lambda self: 0.0",
    "MODEL.term = lambda: 0.0",
    "abs = np.square",
]


@pytest.mark.parametrize("edit", FOLLOWED + VOIDING)
def test_edit(compiled, edit):
    script = types.ModuleType("script")
    exec(SOURCE, vars(script))
    code = compiled(script.density)
    assert code.refresh()
    before = code(X)
    exec(edit, vars(script))
    assert code.refresh() == (edit in FOLLOWED)
    if edit in FOLLOWED:
        assert before != code(X) == pytest.approx(script.density(X))


def test_asking_numpy_to_raise_voids_the_code(compiled):
    code = compiled(lambda x: np.log(x[0]))
    with np.errstate(all="raise"):
        assert not code.refresh()


def test_a_new_class_is_noticed(compiled):
    class Model:
        width = property(lambda self: 1.0)

        def __call__(self, x):
            return x[0]

    model = Model()
    codes = [compiled(model), compiled(lambda x: x[0] * model.width)]
    model.__class__ = type("Reloaded", (), {"width": 2.0, "__call__": lambda self, x: x[1]})
    assert not any(code.refresh() for code in codes)


def test_the_disk_cache_keeps_the_functions_used_last(compiled, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(plan, "MOST_CACHED", 2)
    written = []
    for function in (lambda x: 0.101 * x[0], lambda x: 0.102 * x[0], lambda x: 0.103 * x[0]):
        compiled(function)
        written += set(tmp_path.rglob("*.nbc")) - set(written)
    assert [entry.exists() for entry in written] == [False, True, True]
