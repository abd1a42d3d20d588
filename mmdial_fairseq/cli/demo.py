"""`mmdial demo`."""

import importlib
import itertools
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from mmdial_fairseq.errors import InputError


def main(
    task: Annotated[
        Literal["openvidial", "visdial"], Argument(help="Which paper to show.")
    ] = "openvidial",
    directory: Annotated[
        Path | None,
        Option(
            "--dir",
            help="A new directory to work in.",
            show_default="mmdial-demo/TASK, then mmdial-demo/TASK-2 and so on",
        ),
    ] = None,
) -> None:
    """Run a whole job on a small generated corpus, showing each command."""
    where = (directory or _new_directory(task)).resolve()
    where.mkdir(parents=True, exist_ok=True)
    if any(where.iterdir()):
        raise InputError(f"{where} is not empty. Remove it, or name a new directory with --dir.")
    print(f"Working in {where}", flush=True)
    importlib.import_module(f"mmdial_fairseq.demo.{task}").run_demo(where)


def _new_directory(task: str) -> Path:
    """People go on working in the directory that a demo leaves, so none is used twice."""
    parent = Path("mmdial-demo")
    parent.mkdir(exist_ok=True)
    for number in itertools.count(1):
        path = parent / (task if number == 1 else f"{task}-{number}")
        with suppress(FileExistsError):
            path.mkdir()
            break
    return path
