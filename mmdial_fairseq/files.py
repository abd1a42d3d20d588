"""Reading text as people save it, and writing outputs that are either whole or absent."""

import codecs
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmdial_fairseq.errors import InputError


def read_text(path: Path) -> str:
    """The text of a UTF-8, UTF-16 or Windows-1252 file, with CRLF read as a newline."""
    from bs4 import UnicodeDammit

    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}.") from None
    if content in (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE):
        return ""
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path}: this is not a text file. Save it as UTF-8.")
    if decoded.original_encoding == "windows-1252":
        _refuse_damaged_utf8(path, content)
    return text.replace("\r\n", "\n")


def _refuse_damaged_utf8(path: Path, content: bytes) -> None:
    """Read as Windows-1252 for one stray byte, all its other accents would be garbled."""
    if not content.decode("utf-8", "ignore").isascii():
        line = content.decode("utf-8", "replace").partition("\ufffd")[0].count("\n") + 1
        raise InputError(
            f"{path}, line {line}: this line is not UTF-8, but some of the file looks so. "
            "Retype that line, or save the whole file as UTF-8."
        )


def read_lines(path: Path) -> list[str]:
    """Every line, blank ones too. Only a newline ends a line, and the last needs none."""
    lines = read_text(path).split("\n")
    return lines if lines[-1] else lines[:-1]


def read_json(path: Path, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    return _parse_json(read_text(path), path, 1, object_hook)


def read_jsonl(path: Path) -> Iterator[tuple[int, Any]]:
    """The line number, from 1, and the value of each row that is not blank."""
    for number, line in enumerate(read_lines(path), 1):
        if line.strip():
            yield number, _parse_json(line, path, number)


def _parse_json(text: str, path: Path, first_line: int, object_hook: Any = None) -> Any:
    try:
        return json.loads(text, object_hook=object_hook)
    except json.JSONDecodeError as error:
        place, cause = f"line {first_line + error.lineno - 1}, column {error.colno}", error.msg
    except (RecursionError, ValueError):
        place, cause = f"from line {first_line}", "endless nesting or an endless number"
    raise InputError(
        f"{path}, {place}: broken JSON ({cause}). "
        "Mend that place, or fetch the file again if it is cut off."
    )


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
        _move_in(scratch, path, seal)


def _scratch(path: Path, within: Path) -> Path:
    return within / f".{path.name}.partial"


def _move_in(scratch: Path, path: Path, seal: str | None) -> None:
    for entry in sorted(scratch.iterdir(), key=lambda entry: entry.name == seal):
        if entry.is_dir():
            shutil.rmtree(path / entry.name, ignore_errors=True)
        entry.replace(path / entry.name)
    scratch.rmdir()
