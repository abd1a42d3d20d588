"""Writing files and directories that are either whole or absent."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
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
def staged_directory(
    path: Path, seal: str | None = None, *, adding: bool = False
) -> Iterator[Path]:
    """Yield a scratch directory whose entries become those of `path` if the block succeeds.

    Other entries of an existing `path` stay. `seal` names the file that marks the directory as
    whole. It arrives last and, unless we are only `adding`, the old one goes first.
    """
    path = path.resolve()
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file. Name a directory to write.")
    finish_staging(path, seal)
    for leftover in (_scratch(path, path), _scratch(path, path.parent)):
        shutil.rmtree(leftover, ignore_errors=True)
    # An existing directory may be a mount point, which nothing can be renamed into.
    scratch = _scratch(path, path if path.is_dir() else path.parent)
    scratch.mkdir(parents=True)
    try:
        yield scratch
    except BaseException:
        shutil.rmtree(scratch, ignore_errors=True)
        raise
    if path.exists():
        if seal and not adding:
            (path / seal).unlink(missing_ok=True)
        _move_in(scratch, path, seal)
    else:
        scratch.rename(path)


def finish_staging(path: Path, seal: str | None) -> None:
    """Complete a `staged_directory` that was killed while its finished files were moving in."""
    scratch = _scratch(path.resolve(), path)
    if seal and (scratch / seal).exists():
        (path / seal).unlink(missing_ok=True)
        _move_in(scratch, path, seal)


def _scratch(path: Path, within: Path) -> Path:
    return within / f".{path.name}.partial"


def _move_in(scratch: Path, path: Path, seal: str | None) -> None:
    for entry in sorted(scratch.iterdir(), key=lambda entry: entry.name == seal):
        if entry.is_dir():
            shutil.rmtree(path / entry.name, ignore_errors=True)
        entry.replace(path / entry.name)
    scratch.rmdir()
