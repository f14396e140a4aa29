"""Refuse at once a history that the system would grant on credit, and later kill us for."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

# By the controller that /proc/self/cgroup names: none in version 2, "memory" in version 1.
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


@functools.cache
def usable_memory(root: Path = Path("/")) -> int:
    """The machine's memory in bytes, or the limit of the container or batch job if that is less."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with contextlib.suppress(OSError):  # a system without control groups
        for path in _limit_files(root):
            with contextlib.suppress(OSError, ValueError):  # a group without a limit
                limits.append(int(path.read_text()))
    return min(limits)


def _limit_files(root: Path) -> Iterator[Path]:
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controller, name = line.split(":", 2)
        if controller in _LIMIT_FILES:
            group = Path(name.lstrip("/"))
            for ancestor in group, *group.parents:
                yield root / "sys/fs/cgroup" / controller / ancestor / _LIMIT_FILES[controller]


def require_memory(draws: int, bytes_per_draw: int, usable: int | None = None) -> None:
    """`usable` is in bytes, and by default the host's."""
    needed, usable = draws * bytes_per_draw, usable or usable_memory()
    if needed > usable:
        thin = math.ceil(2 * needed / usable)
        raise MemoryError(
            f"{draws:,} draws need {needed / 2**30:,.1f} GiB, and this process can have "
            f"{usable / 2**30:,.1f} GiB. Keep fewer: {draws // thin:,} draws thinned by "
            f"{thin:,} cover as many steps"
        )
