"""Runs a demo's commands where the user can see them."""

import os
import shlex
from collections.abc import Sequence
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from mmdial_fairseq import runner
from mmdial_fairseq.console import console

Command = tuple[str, Path]  # a command line, and the file that takes its output


def run(command: str, output: Path) -> str:
    """Show and run one command line; return what it printed."""
    run_together([(command, output)])
    return output.read_text(encoding="utf-8")


def run_together(commands: Sequence[Command]) -> None:
    """Show and run independent commands, one on each core: small models gain more that way."""
    running: dict[int, tuple[BaseProcess, str, Path]] = {}
    cores = os.cpu_count() or 1
    waiting = list(commands)
    try:
        while waiting or running:
            while waiting and len(running) < cores:
                command, output = waiting.pop(0)
                console.print(f"$ {' '.join(command.split())} > {output}", style="cyan")
                output.parent.mkdir(parents=True, exist_ok=True)
                errors = output.with_suffix(".err")
                process = runner.start(shlex.split(command), output, errors, threads=1)
                running[process.sentinel] = process, command, errors
            for sentinel in running.keys() & wait(list(running)):
                process, command, errors = running.pop(sentinel)
                process.join()
                if process.exitcode:
                    raise OSError(f"{command.split()[0]} failed:\n{errors.read_text()[-3000:]}")
                errors.unlink()
    finally:
        for process, _, _ in running.values():
            process.kill()
