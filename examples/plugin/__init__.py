"""A plugin on top of mmdial_fairseq. Use it with `--user-dir examples/plugin`."""

import importlib
import pkgutil

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")
