"""A fairseq plugin for dialog about what is seen: OpenViDial with MI reranking, and DualVD."""

import importlib
import pkgutil
import sys
from typing import Any

__all__ = ["load", "register"]


def register() -> None:
    """Make our tasks, architectures and criterions known to fairseq.

    `--user-dir` and importing this package after fairseq both do it for you.
    """
    importlib.import_module(f"{__name__}.compat.commands").install()
    for kind in ("criterions", "models", "tasks"):
        package = importlib.import_module(f"{__name__}.{kind}")
        for module in pkgutil.iter_modules(package.__path__):
            importlib.import_module(f"{package.__name__}.{module.name}")


def __getattr__(name: str) -> Any:
    if name == "load":
        return importlib.import_module(f"{__name__}.hub").load
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


# Importing fairseq takes seconds, which `mmdial --help` and `mmdial score` should not pay.
if "fairseq" in sys.modules:
    register()
