"""Reading text as people save it."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TextIO

from mmdial_fairseq.errors import InputError

# Those that people save text in. Among all that chardet knows, it takes English with a few
# accents for a rare code page, and some plain ASCII for UTF-7.
ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in (866, 874, 932, 949, *range(1250, 1259))),
    *("iso8859-2", "iso8859-5", "iso8859-7", "koi8-r", "koi8-u", "mac-roman"),
    *("big5hkscs", "euc_jis_2004", "gb18030", "iso2022_jp_2"),
)
SAMPLE = 2**20  # bytes by which a streamed file is judged


def read_text(path: Path) -> str:
    """The text of a file in any of the `ENCODINGS`, with CRLF read as a newline."""
    content = _read_bytes(path)
    try:
        text = content.decode(_encoding(content, path))
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise InputError(
            f"{path}, line {line}: this is not valid {error.encoding}. "
            "Save the file as UTF-8, or fetch it again if it is cut off."
        ) from None
    if "\0" in text:
        raise _not_text(path)
    return text.replace("\r\n", "\n")


def open_text(path: Path) -> TextIO:
    """A file too large to hold, as a stream of lines."""
    encoding = _encoding(_read_bytes(path, SAMPLE), path)
    # A start that is all ASCII promises nothing of the rest.
    return path.open(encoding="utf-8" if encoding == "ascii" else encoding, errors="replace")


def _read_bytes(path: Path, size: int = -1) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}.") from None


def _encoding(content: bytes, path: Path) -> str:
    import chardet

    found = chardet.detect(
        content, max_bytes=len(content) + 1, include_encodings=ENCODINGS, prefer_superset=False
    )
    if found["encoding"] is None:
        raise _not_text(path)
    return found["encoding"]


def _not_text(path: Path) -> InputError:
    return InputError(f"{path}: this is not a text file. Save it as UTF-8.")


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
