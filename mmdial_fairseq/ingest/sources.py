"""Opening each file with the reader of its kind."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from mmdial_fairseq.console import notices
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.ingest import grids
from mmdial_fairseq.ingest.columns import Columns
from mmdial_fairseq.ingest.episodes import Episode, Source
from mmdial_fairseq.ingest.files import LOGS, TEXT, Finder, suffix
from mmdial_fairseq.ingest.grids import NoTextColumn, Record
from mmdial_fairseq.ingest.logs import read_log, turns_of
from mmdial_fairseq.ingest.splits import split_word
from mmdial_fairseq.ingest.subtitles import FORMATS
from mmdial_fairseq.ingest.tables import read_table
from mmdial_fairseq.ingest.videos import read_subtitles
from mmdial_fairseq.reading import read_json, read_jsonl

PIECE = 50  # turns, at most, in an episode that we cut


def open_sources(
    paths: Sequence[Path], columns: Columns, pause: float, language: str | None
) -> list[Source]:
    """Read the text of every file given, looking inside folders."""
    finder = Finder(language)
    found = [file for path in paths for file in (finder.inside(path) if path.is_dir() else [path])]
    sources: list[Source] = []
    passed: list[NoTextColumn] = []
    asked = set(paths)
    for file in finder.without_companions(list({file.resolve(): file for file in found}.values())):
        if suffix(file) in FORMATS:
            sources.append(read_subtitles(file, None, pause))
        elif suffix(file) not in TEXT:
            sources.append(read_subtitles(finder.subtitles_of(file), file, pause))
        else:
            try:
                sources += _read_text(file, columns)
            except NoTextColumn as error:  # a folder may also hold a list of characters
                if file in asked or suffix(file) in LOGS or split_word(file.stem):
                    raise
                passed.append(error)
    if not sources:
        raise passed[0]
    for fault in passed:
        notices.print(f"Left out {fault}")
    _cut_undivided(sources)
    return sources


def _read_text(path: Path, columns: Columns) -> list[Source]:
    if suffix(path) in grids.WORKBOOKS:
        return _read_sheets(path, columns)
    if not (records := _records(path, columns)):
        raise InputError(f"{path} has no dialog. Expected a turn or a conversation in each line.")
    if all(isinstance(value, dict) and turns_of(value) is None for _, value in records):
        return [read_table(path, records, columns)]
    return [read_log(path, records, columns)]


def _records(path: Path, columns: Columns) -> list[Record]:
    if suffix(path) in LOGS:
        return [(f"{path}, line {number}", value) for number, value in read_jsonl(path)]
    if suffix(path) == ".json":
        value = read_json(path)
        items = value if isinstance(value, list) else [value]
        return [(f"{path}, item {number}", item) for number, item in enumerate(items, 1)]
    if suffix(path) == ".parquet":
        return grids.read_parquet(path)
    return grids.read_delimited(path, columns)


def _read_sheets(path: Path, columns: Columns) -> list[Source]:
    sheets = grids.read_workbook(path, columns)
    tables = {name: rows for name, rows in sheets.items() if isinstance(rows, list) and rows}
    faults = [fault for fault in sheets.values() if isinstance(fault, NoTextColumn)]
    if not tables:
        raise faults[0] if faults else InputError(f"{path} is empty. Expected a turn in each row.")
    for fault in faults:
        notices.print(f"Left out {fault}")
    return [
        read_table(path, rows, columns, name if len(tables) > 1 else "")
        for name, rows in tables.items()
    ]


def _cut_undivided(sources: list[Source]) -> None:
    """Splits and intervals need many episodes, so a small corpus gets ten."""
    turns = sum(len(episode.turns) for source in sources for episode in source.episodes)
    most = min(PIECE, max(2, turns // 10))
    for source in (source for source in sources if source.undivided):
        pieces = []
        for episode in source.episodes:
            count = max(1, min(-(-len(episode.turns) // most), len(episode.turns) // 2))
            cuts = (len(episode.turns) * piece // count for piece in range(count + 1))
            pieces += [Episode(episode.turns[a:b], "", episode.split) for a, b in pairwise(cuts)]
        if len(pieces) > len(source.episodes):
            notices.print(
                f"{source.name} has no column of episodes, so it was cut into {len(pieces):,} of "
                f"about {most} turns. --episode-column names one."
            )
            source.episodes = pieces
