"""Delimited text, workbooks and Parquet files as rows of cells under a header."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.ingest.columns import USUAL, Columns, divisions, named
from mmdial_fairseq.ingest.episodes import as_text
from mmdial_fairseq.reading import read_text

DELIMITED = frozenset({".csv", ".tsv", ".tab"})
WORKBOOKS = frozenset({".xlsx", ".xlsm", ".xls", ".ods"})
SEPARATORS = "\t,;|"
_TITLES = ("transcript", "dialogue", "dialog")  # alone in a row, these name no column
TITLE_ROWS = 30  # the header is among so many

Record = tuple[str, Any]
"""A place, such as "a.csv, line 3", and what is there."""


class NoTextColumn(InputError):
    """A table that is not of dialog, as far as its header shows."""

    @classmethod
    def among(cls, place: object, names: Iterable[Any], columns: Columns) -> NoTextColumn:
        wanted = repr(columns.text) if columns.text else "such as text, utterance or line"
        return cls(
            f"{place}: expected a header with a column of text, {wanted}, but found "
            f"{', '.join(filter(None, map(as_text, names)))[:300] or 'nothing'}. "
            "Name the column with --text-column, or add a header."
        )


@dataclass(frozen=True, order=True)
class _Header:
    has_text: bool
    known: int  # columns
    width: int


def read_delimited(path: Path, columns: Columns) -> list[Record]:
    """The separator is the one that gives the best header."""
    text = read_text(path).replace("\r", "\n")
    lines = io.StringIO(text).readlines()

    def best_header(separator: str) -> _Header:
        rows: list[list[str]] = []
        with suppress(csv.Error):
            rows.extend(islice(csv.reader(lines, delimiter=separator), TITLE_ROWS))
        return max(_as_header(row, columns) for row in rows or [[]])

    separator = max(SEPARATORS, key=best_header)
    return _under_header(path, _split(path, lines, separator), "line", columns)


def _split(path: Path, lines: list[str], separator: str) -> Iterator[tuple[int, list[Any]]]:
    counts = [line.count("\t") for line in lines if line.strip()]
    counts = counts[next((i for i, count in enumerate(counts) if count), 0) :]
    if separator == "\t" and len(set(counts)) == 1 and counts[0]:
        # Each line is a row. Many such files have no quoting, so a turn may begin with a quote.
        for number, line in enumerate(lines, 1):
            yield number, [_unquoted(cell) for cell in line.rstrip("\n").split("\t")]
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    try:
        for row in reader:
            yield number, row
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {number}: a quoted cell does not end as it should ({error}). "
            'Put the whole cell in quotes, and double each quote inside it: "Say ""hi""".'
        ) from None


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if re.fullmatch(r'"(?:[^"]|"")*"', cell) else cell


def read_workbook(path: Path, columns: Columns) -> dict[str, list[Record] | NoTextColumn]:
    """Each sheet that is not empty, by its name."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            grids = {
                name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
                for name in book.sheet_names
            }
    except CalamineError as error:
        raise InputError(f"{path}: {error}. Expected a workbook: save it again.") from None
    sheets: dict[str, list[Record] | NoTextColumn] = {}
    for name in filter(grids.get, grids):
        try:
            sheets[name] = _under_header(
                f"{path}, {name}", enumerate(grids[name], 1), "row", columns
            )
        except NoTextColumn as error:
            sheets[name] = error
    return sheets


def read_parquet(path: Path) -> list[Record]:
    from pyarrow import ArrowException, parquet

    try:
        with parquet.ParquetFile(path) as file:
            rows = file.read().to_pylist()
    except (ArrowException, OSError) as error:
        raise InputError(f"{path}: {error} Expected a whole Parquet file.") from None
    return [(f"{path}, row {number}", row) for number, row in enumerate(rows, 1)]


def _as_header(row: list[Any], columns: Columns) -> _Header:
    names = [name for name in map(as_text, row) if name]
    kinds = [kind for kind in USUAL if columns.matching(kind, names)]
    known = len(kinds) + len(divisions(names))
    title = len(names) == 1 and not columns.text and named(_TITLES, names)
    return _Header("text" in kinds and not title, known, len(names) if known else 0)


def _under_header(
    place: object, numbered: Iterable[tuple[int, list[Any]]], unit: str, columns: Columns
) -> list[Record]:
    rows = [(number, row) for number, row in numbered if any(map(as_text, row))]
    first = [row for _, row in rows[:TITLE_ROWS]] or [[]]
    header = max(first, key=lambda row: _as_header(row, columns))
    if not _as_header(header, columns).has_text:
        raise NoTextColumn.among(place, header, columns)
    names = list(map(as_text, header))
    records = []
    for number, row in rows[first.index(header) + 1 :]:
        if any(map(as_text, row[len(names) :])):
            raise InputError(
                f"{place}, {unit} {number}: it has {len(row)} cells, but the header has "
                f"{len(names)}. Put a cell that holds the separator in quotes."
            )
        if row != header:  # joined files repeat it
            cells = dict(reversed(list(zip(names, [*row, *[""] * len(names)], strict=False))))
            records.append((f"{place}, {unit} {number}", cells))
    return records
