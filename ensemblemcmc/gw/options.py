"""Settings that are described once, for both Python and the command line."""

from dataclasses import field
from typing import Any

from ensemblemcmc.checks import finite_number


def option(default: Any, help: str, kind: Any = float, **parsing: Any) -> Any:
    """A dataclass field that is also a flag. `parsing` goes to argparse."""
    return field(default=default, metadata={"help": help, "type": kind, **parsing})


def require_positive(settings: object, *names: str) -> None:
    """Each of these attributes must be a positive number, or None."""
    for name in names:
        if (number := getattr(settings, name)) is not None:
            finite_number(name, number, above=0)
