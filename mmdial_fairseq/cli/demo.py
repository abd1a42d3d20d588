"""`mmdial demo`."""

import importlib
import shutil
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from mmdial_fairseq.errors import InputError

_MARK = ".mmdial-demo"


def main(
    task: Annotated[
        Literal["openvidial", "visdial"], Argument(help="Which paper to show.")
    ] = "openvidial",
    directory: Annotated[
        Path | None,
        Option(
            "--dir",
            help="A new directory to work in. Default: mmdial-demo/TASK, which each run replaces.",
        ),
    ] = None,
) -> None:
    """Run a whole job on a small generated corpus, showing each command."""
    where = (directory or Path("mmdial-demo", task)).resolve()
    if directory is None and (where / _MARK).exists():
        shutil.rmtree(where)
    where.mkdir(parents=True, exist_ok=True)
    if any(where.iterdir()):
        raise InputError(f"{where} is not empty. Remove it, or name a new directory with --dir.")
    (where / _MARK).touch()
    print(f"Working in {where}", flush=True)
    importlib.import_module(f"mmdial_fairseq.demo.{task}").run_demo(where)
