"""Reading text as people save it."""

import codecs
import json
from collections.abc import Callable, Iterator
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
    except RecursionError, ValueError:
        place, cause = f"from line {first_line}", "endless nesting or an endless number"
    raise InputError(
        f"{path}, {place}: broken JSON ({cause}). "
        "Mend that place, or fetch the file again if it is cut off."
    )
