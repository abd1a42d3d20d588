"""Timing commands beside their baselines, and printing the ratios."""

import json
import os
import platform
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from rich import box
from rich.console import Console
from rich.table import Table

from mmdial_fairseq.runtime.cpu import keep_freed_memory
from mmdial_fairseq.runtime.linear import _byte_product, linear
from mmdial_fairseq.runtime.precision import resolve_precision

ROOT = Path(__file__).parent.parent
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
# The best first. Where the hardware lacks bfloat16, timing it would say nothing.
PRECISIONS = tuple(dict.fromkeys([resolve_precision("auto", DEVICE), "fp32"]))


@dataclass
class Finished:
    output: str
    seconds: float
    peak_gb: float  # resident, of the command's largest process
    arrivals: list[tuple[float, str]]  # each line, and the seconds from the start at which it came

    def at(self, text: str) -> float:
        """When the first line with this text was printed."""
        return next(seconds for seconds, line in self.arrivals if text in line)

    def between(self, first: str, last: str) -> float:
        return self.at(last) - self.at(first)

    def records(self, key: str) -> list[dict]:
        """The lines of a `--log-format json` log that have this key."""
        rows = map(json.loads, re.findall(r'\| (\{".*\})$', self.output, re.MULTILINE))
        return [row for row in rows if key in row]


@dataclass
class Row:
    """One comparison. Both rates are in `unit`, and higher is better."""

    work: str
    precision: str
    ours: float
    unit: str
    baseline_name: str
    baseline: float
    target: float | None = None
    peak_gb: float | None = None
    flops: float | None = None  # the matrix operations that one unit of work needs

    def __post_init__(self) -> None:
        # Now, and not for all rows at the end: a shared host's rate can halve within a run.
        self.matrix_rate = matrix_rate(self.precision) if self.flops else None


def command(line: str) -> Finished:
    """Run a command line in a new process, with this environment's commands on the PATH."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "PYTHONPATH": str(ROOT)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or each start would compile torch
    with tempfile.NamedTemporaryFile("r") as peak:
        # A child inherits its parent's peak memory, so a small process starts and measures it.
        argv = [sys.executable, "-S", "-c", _MEASURE, peak.name, *shlex.split(line)]
        start = time.perf_counter()
        with subprocess.Popen(
            argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment, text=True
        ) as process:
            arrivals = [(time.perf_counter() - start, text) for text in process.stdout]
        seconds, output = time.perf_counter() - start, "".join(text for _, text in arrivals)
        if process.returncode:
            raise RuntimeError(f"{line}\n{output[-3000:]}")
        return Finished(output, seconds, int(peak.read()) * 1024 / 1e9, arrivals)


_MEASURE = """
import os, sys
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as file: file.write(str(usage.ru_maxrss))
sys.exit(bool(status))
"""


def matrix_rate(precision: str) -> float:
    """Operations a second in the best large matrix product that this machine does."""
    keep_freed_memory()
    size = 8192 if DEVICE.type == "cuda" else 1024
    dtype = {"fp32": torch.float32, "bf16": torch.bfloat16, "int8": torch.int8}[precision]
    a, b = (torch.randn(size, size, device=DEVICE).to(dtype) for _ in range(2))
    product = partial(linear, a, b)
    if precision == "int8":
        product = partial(_byte_product(b.float(), torch.ones(size), torch.float32), a.byte())
    times = []
    for _ in range(30):
        start = time.perf_counter()
        product()[0, 0].item()
        times.append(time.perf_counter() - start)
    return 2 * size**3 / min(times)


def hardware() -> str:
    if DEVICE.type == "cuda":
        return f"{torch.cuda.get_device_name()}, torch {torch.__version__}"
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu = name[1] if name else platform.machine()
    return f"{torch.get_num_threads()} cores of {cpu}, torch {torch.__version__}"


def print_table(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """As Markdown, ready for the docs."""
    table = Table(*columns, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*map(str, row))
    Console(width=240, markup=False).print(table)


def report(rows: Sequence[Row]) -> None:
    def cells(row: Row) -> list[str]:
        ratio, rate = row.ours / row.baseline, row.matrix_rate
        missed = " (missed)" if row.target and ratio < row.target else ""
        return [
            row.work,
            row.precision,
            f"{row.ours:.3g} {row.unit}",
            f"{row.baseline_name}: {row.baseline:.3g}",
            f"{ratio:.1f}x",
            f"{row.target:g}x{missed}" if row.target else "",
            f"{row.peak_gb:.1f} GB" if row.peak_gb else "",
            f"{row.flops * row.ours / rate:.0%} of {rate / 1e9:,.0f} GFLOP/s" if rate else "",
        ]

    columns = ["Work", "Precision", "Ours", "Baseline", "Ratio", "Target", "Peak", "Matrix rate"]
    print_table(columns, [cells(row) for row in rows])
    print(hardware())
