"""Writing files and directories that are either whole or absent."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mmdial_fairseq.errors import InputError


def require_replaceable(path: Path, mark: str, kind: str) -> None:
    """Refuse to write over anything but an earlier output, which has `mark` near its start."""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(4096)
        if start.strip() and mark.encode() not in start:
            raise InputError(f"{path} exists, and is not {kind}. Name another file, or delete it.")


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write to; it takes the place of `path` if the block succeeds."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. Name a file to write.")
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.partial")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


@contextmanager
def locked_directory(path: Path, seal: str) -> Iterator[None]:
    """Be the only writer of a directory, new or not, from first reading it to the last write.

    A `staged_directory` that was killed while its finished files were moving in is completed.
    """
    from filelock import FileLock

    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file. Name a directory to write.")
    created = [folder for folder in (path, *path.parents) if not folder.exists()]
    path.mkdir(parents=True, exist_ok=True)
    lock = path / ".mmdial.lock"
    with FileLock(lock):
        try:
            if (_scratch(path) / seal).exists():
                (path / seal).unlink(missing_ok=True)
                _move_in(_scratch(path), path, seal)
            yield
        finally:
            with suppress(OSError):
                lock.unlink()
                for folder in created:
                    folder.rmdir()  # if nothing came of it


@contextmanager
def staged_directory(path: Path, seal: str, *, adding: bool = False) -> Iterator[Path]:
    """Yield a scratch directory whose files move into a `locked_directory` if the block succeeds.

    Other files stay, at any depth. `seal` names the file that marks the directory as whole. It is
    to be written last, it arrives last and, unless we are only `adding`, the old one goes first.
    """
    scratch = _scratch(path)
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
        yield scratch
    except BaseException:
        shutil.rmtree(scratch, ignore_errors=True)
        raise
    if not adding:
        (path / seal).unlink(missing_ok=True)
    _move_in(scratch, path, seal)


def _scratch(path: Path) -> Path:
    """Inside it: it may be a mount point, which nothing can be renamed into."""
    return path / f".{path.resolve().name}.partial"


def _move_in(scratch: Path, path: Path, seal: str) -> None:
    for entry in sorted(scratch.iterdir(), key=lambda entry: entry.name == seal):
        if entry.is_dir() and (path / entry.name).is_dir():
            _move_in(entry, path / entry.name, seal)
        else:
            entry.replace(path / entry.name)
    scratch.rmdir()
