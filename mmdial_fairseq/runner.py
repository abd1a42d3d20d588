"""Runs fairseq's commands and ours as a shell would, without importing fairseq each time."""

import multiprocessing
import os
import sys
from collections.abc import Mapping, Sequence
from importlib.metadata import entry_points
from multiprocessing import forkserver
from multiprocessing.context import ForkServerContext
from multiprocessing.process import BaseProcess
from pathlib import Path

_PRELOADED = ["mmdial_fairseq.preload"]


def fork_server() -> ForkServerContext:
    """Its processes begin with fairseq imported, and use one GPU unless they are told otherwise."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    return context


def warm_up() -> None:
    """Have the server import fairseq now, while the caller does other work."""
    fork_server()
    forkserver.ensure_running()


def start(
    argv: Sequence[object],
    stdout: Path | None = None,
    stderr: Path | None = None,
    *,
    stdin: Path | None = None,
    threads: int | None = None,
) -> BaseProcess:
    """Start an installed command, such as `fairseq-train`, in a process of its own.

    The streams given are redirected to those files; `stdout` and `stderr` may be one file.
    """
    for path in (stdout, stderr):
        if path:
            path.write_bytes(b"")
    streams = {0: stdin, 1: stdout, 2: stderr}
    words = [str(word) for word in argv]
    process = fork_server().Process(target=_main, args=(words, streams, dict(os.environ), threads))
    process.start()
    return process


def _main(
    argv: list[str],
    streams: Mapping[int, Path | None],
    environ: dict[str, str],
    threads: int | None,
) -> None:
    import torch

    for descriptor, path in streams.items():
        if path:
            flags = os.O_WRONLY | os.O_APPEND if descriptor else os.O_RDONLY
            os.dup2(os.open(path, flags), descriptor)
    if streams[0]:
        sys.stdin = os.fdopen(0)
    if threads:
        torch.set_num_threads(threads)
    os.environ.clear()
    os.environ.update(environ)
    multiprocessing.set_start_method(None, force=True)  # loader workers start as they usually do
    sys.argv = argv
    (script,) = entry_points(group="console_scripts", name=argv[0])
    try:
        script.load()()
    except Exception:
        sys.excepthook(*sys.exc_info())
        sys.exit(1)
