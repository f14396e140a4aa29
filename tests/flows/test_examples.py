import runpy
import sys
from pathlib import Path

import pytest


@pytest.fixture
def table_of(tmp_path, monkeypatch, capsys):
    pytest.importorskip("matplotlib").use("Agg")

    def run(name, figures):
        monkeypatch.setattr(sys, "argv", [name, str(tmp_path)])
        runpy.run_path(str(Path(__file__).parents[2] / "examples" / name))
        assert len(list(tmp_path.glob("*.png"))) == figures
        lines = capsys.readouterr().out.splitlines()
        names, *rows = (line[2:-2].split(" | ") for line in lines if line.startswith("| "))
        return {row[0]: dict(zip(names, row, strict=True)) for row in rows}

    return run


def test_the_funnel(table_of):
    table = table_of("funnel_neutra.py", figures=3)
    assert float(table["NeuTra"]["var(v)"]) == pytest.approx(9, abs=1.2)
    assert float(table["NeuTra"]["ESS per 1,000"]) > 10 * float(table["NUTS"]["ESS per 1,000"])


def test_the_ring(table_of):
    *_, one, four = table_of("ring_imh.py", figures=2).values()
    assert one["Modes visited"] == four["Modes visited"] == "6"
