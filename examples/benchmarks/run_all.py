"""Run the benchmarks and write their tables into docs/performance.md.

The page lists them: whatever stands between `<!-- SCRIPT ARGUMENTS -->` and `<!-- end -->` is
replaced by that command's output. Name scripts, such as `engine gradient`, to run those alone.
"""

import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs" / "performance.md"
BLOCK = re.compile(r"^<!-- (\w+\.py[^>]*) -->\n.*?^<!-- end -->$", re.MULTILINE | re.DOTALL)


def refresh(page, directory, chosen=()):
    """Rewrite the page after each command, and return the commands that failed."""
    failed = []
    for block in BLOCK.finditer(page.read_text()):
        script, *arguments = block[1].split()
        if chosen and Path(script).stem not in chosen:
            continue
        print(block[1], flush=True)
        command = [sys.executable, directory / script, *arguments]
        run = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        if run.returncode:
            failed.append(block[1])
            continue
        fresh = f"<!-- {block[1]} -->\n\n{run.stdout.strip()}\n\n<!-- end -->"
        page.write_text(page.read_text().replace(block[0], fresh))
    return failed


if __name__ == "__main__":
    if failed := refresh(PAGE, HERE, sys.argv[1:]):
        sys.exit(f"These failed, and keep their old tables: {', '.join(failed)}")
