"""Makes `import emcee` give this package."""

import sys
from pathlib import Path

from ensemblemcmc.reporting import warn

_PACKAGE = "ensemblemcmc.emcee"
# Spawned workers inherit `sys.path` but not `sys.modules`. There, this directory installs again.
_IMPORTABLE = str(Path(__file__).with_name("_importable"))


def install() -> None:
    """From here on, `import emcee` gives this package, in this process and its pools' workers.

    Call it before importing any library that uses emcee.
    """
    ours = sys.modules[_PACKAGE]
    if hasattr(present := sys.modules.get("emcee", ours), "EnsembleSampler") and present != ours:
        warn(
            "the original emcee is imported already, and modules that imported it keep using it. "
            "Call install() before those imports"
        )
    for name in [name for name in sys.modules if name.startswith("emcee.")]:
        del sys.modules[name]
    for name, module in list(sys.modules.items()):
        if f"{name}.".startswith(f"{_PACKAGE}."):
            sys.modules["emcee" + name.removeprefix(_PACKAGE)] = module
    if _IMPORTABLE not in sys.path:
        sys.path.insert(0, _IMPORTABLE)
