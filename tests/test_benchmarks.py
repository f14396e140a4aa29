import runpy
from pathlib import Path

BENCHMARKS = Path(__file__).parents[1] / "examples" / "benchmarks"
RUNNER = runpy.run_path(str(BENCHMARKS / "run_all.py"))


def test_tables_are_rewritten_and_a_failure_keeps_the_old_one(tmp_path):
    (tmp_path / "echo.py").write_text("import sys; print('|', *sys.argv[1:], '|')")
    (tmp_path / "broken.py").write_text("print('half a table'); raise SystemExit(1)")
    kept = "Text.\n<!-- broken.py -->\nold\n<!-- end -->\nMore.\n"
    page = tmp_path / "page.md"
    page.write_text(kept + "<!-- echo.py a b -->\nold\n<!-- end -->\n")
    assert RUNNER["refresh"](page, tmp_path) == ["broken.py"]
    assert page.read_text() == kept + "<!-- echo.py a b -->\n\n| a b |\n\n<!-- end -->\n"
