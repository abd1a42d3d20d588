"""Ours beside every baseline, in one run: python -m benchmarks [openvidial dualvd extract]"""

import importlib
import sys

from benchmarks.harness import command, report

names = sys.argv[1:] or ["openvidial", "dualvd", "extract"]
report([row for name in names for row in importlib.import_module(f"benchmarks.{name}").rows()])
print(
    f"mmdial --help: {min(command('mmdial --help').seconds for _ in range(5)):.2f} s (target 0.5)"
)
