"""Running commands and functions on the pretend device, each in a new process."""

import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from mmdial_fairseq import runner
from tests.commands import Result, words
from tests.gpu import pretend


@dataclass
class Counted(Result):
    tally: pretend.Tally


class Machine:
    """Its jobs are forks of one process, which imports each library once."""

    def __init__(self):
        self.server = ProcessPoolExecutor(1, runner.fork_server())

    def call(self, function, *args, gpus=1):
        """What a module's function returns, which must hold no tensor."""
        return self.server.submit(_fork, gpus, function, *args).result(600)

    def preload(self, *modules):
        for module in modules:
            self.server.submit(_import, module).result(600)

    def attempt(self, *parts, gpus=1):
        return self.call(command, *parts, gpus=gpus)

    def run(self, *parts, gpus=1):
        """Run a command that must succeed, and that must use the device if there is one."""
        result = self.attempt(*parts, gpus=gpus)
        assert result.code == 0, f"{result.out[-1000:]}\n{result.err[-4000:]}"
        assert bool(result.tally.operations) == (gpus == 1)  # ranks count their own
        return result


def _import(module):
    __import__(module)


def _fork(gpus, function, *args):
    setup = {"initializer": pretend.install, "initargs": (gpus,)} if gpus else {}
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), **setup) as child:
        return child.submit(function, *args).result()


def command(*parts):
    with tempfile.TemporaryDirectory() as folder, pretend.counting() as tally:
        out, err, code = Path(folder, "out"), Path(folder, "err"), 0
        out.touch()
        err.touch()
        try:
            runner._main(words(*parts), {0: None, 1: out, 2: err}, dict(os.environ), None)
        except SystemExit as exit:
            code = exit.code or 0
        sys.stdout.flush()
        sys.stderr.flush()
        return Counted(code, out.read_text(), err.read_text(), tally)
