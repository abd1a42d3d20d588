"""Killing commands, and filling the disk under them."""

import resource
import time

from mmdial_fairseq import runner
from tests.commands import words


def start(command, tmp_path):
    return runner.start(words(*command), tmp_path / "log", tmp_path / "log")


def kill_after(process, ready, delay):
    while process.is_alive() and not ready():
        time.sleep(0.001)
    time.sleep(delay)
    process.kill()
    process.join()


def on_a_full_disk(command, tmp_path, size):
    """Run with no file able to grow beyond `size`. Returns what was printed."""
    process = start(command, tmp_path)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, size))
    process.join()
    assert process.exitcode == 1
    return (tmp_path / "log").read_text()


def files_of(directory):
    return {path.name: path.read_bytes() for path in directory.glob("[!.]*")}
