"""A table with a turn in each row, as episodes."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path

from mmdial_fairseq.console import notices
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.ingest.columns import Columns, divisions, named, plain
from mmdial_fairseq.ingest.episodes import Episode, Source, Turn, as_text
from mmdial_fairseq.ingest.grids import NoTextColumn, Record
from mmdial_fairseq.ingest.pictures import find_picture
from mmdial_fairseq.ingest.speech import LABEL
from mmdial_fairseq.text.terminal import printable


@dataclass(frozen=True, slots=True)
class _Row:
    turn: Turn
    key: tuple[str, ...]  # its split, then the cells that name its episode
    order: int | None


def read_table(path: Path, records: list[Record], columns: Columns, sheet: str = "") -> Source:
    name = f"{path}, {sheet}" if sheet else str(path)
    chosen = _choose(name, records, columns)
    rows = _rows(path, records, chosen)
    if not rows:
        raise InputError(f"{name}: no row has text. Expected a turn in each row under the header.")
    found = "; ".join(f"{kind} from {', '.join(names)}" for kind, names in chosen.items() if names)
    notices.print(printable(f"{name}: {found}."))
    if len(rows) < len(records):
        notices.print(f"{name}: left out {len(records) - len(rows):,} row(s) without text.")
    groups = _grouped(name, rows, chosen["episode"])
    ids = {(group[0].key[0], group[0].key[-1]) for group in groups}
    own = len(ids) == len(groups) and bool(columns.matching("episode", chosen["episode"][-1:]))
    episodes = []
    for group in groups:
        split, *cells = group[0].key
        id = "/".join(cells[-1:] if own else cells)
        episodes.append(Episode([row.turn for row in group], id, split))
    splits = {episode.split for episode in episodes}
    undivided = len(episodes) == len(splits) and not chosen["episode"]
    return Source(path, episodes, sheet=sheet, undivided=undivided)


def _choose(place: str, records: list[Record], columns: Columns) -> dict[str, list[str]]:
    """The columns of each kind. Only an episode may have several."""
    names = list(dict.fromkeys(name for _, cells in records for name in cells))

    def numbers(name: str) -> bool:
        """A column "line", "utterance" or "dialogue" may only count them."""
        cells = filter(None, (as_text(cells.get(name)) for _, cells in records))
        return all(_whole(cell) is not None for cell in cells)

    texts = [name for name in columns.matching("text", names) if columns.text or not numbers(name)]
    if not texts:
        raise NoTextColumn.among(place, names, columns)
    chosen = {"text": texts[:1]}
    free = [name for name in names if name not in texts[:1]]
    for kind in ("speaker", "episode", "split", "image", "order"):
        flag = getattr(columns, kind, None)
        found = columns.matching(kind, free)
        if kind == "order":
            found = [name for name in found if numbers(name)]
        chosen[kind] = found[:1]
        if kind == "episode" and flag is None:
            chosen[kind] = divisions(free) + found[:1]
        elif flag and not found:
            chosen[kind] = named(flag.split(","), free)
            if kind != "episode" or len(chosen[kind]) != len(flag.split(",")):
                raise InputError(
                    f"{place}: --{kind}-column {flag!r} is not among {', '.join(free)[:300]}."
                )
    if columns.episode is None and (ids := columns.matching("episode", free)[:1]):
        # Where an id and a number tell all rows apart, a slip in the season cannot cut an episode.
        own = [*chosen["split"], *ids, *chosen["order"]]
        rows = {tuple(as_text(cells.get(name)) for name in own) for _, cells in records}
        if chosen["order"] and len(rows) == len(records):
            chosen["episode"] = ids
    return chosen


def _rows(path: Path, records: list[Record], chosen: dict[str, list[str]]) -> list[_Row]:
    text, speaker, split, image, order = (
        next(iter(chosen[kind]), None) for kind in ("text", "speaker", "split", "image", "order")
    )
    labels = [LABEL.match(as_text(cells.get(text))) for _, cells in records if speaker is None]
    labelled = 2 * sum(map(bool, labels)) > len(records)
    rows, key = [], ("",) * (1 + len(chosen["episode"]))
    for index, (place, cells) in enumerate(records):
        if isinstance(cells.get(text), list | dict):
            raise InputError(f"{place}: expected one turn's text in {text!r}. See --text-column.")
        # A blank cell is as the one above: that is how merged cells are saved.
        given = (_name(cells.get(name)) for name in (split, *chosen["episode"]))
        new = tuple(cell or above for cell, above in zip(given, key, strict=True))
        key = key if new == key else new  # rows share it
        said, who = as_text(cells.get(text)), as_text(cells.get(speaker))
        if labelled and (label := labels[index]):
            said, who = said[label.end() :], label[1]
        picture = find_picture(cells.get(image), path.parent, place)
        if said or picture:
            rows.append(_Row(Turn(said, who, picture), key, _whole(as_text(cells.get(order)))))
    return rows


def _grouped(place: str, rows: list[_Row], episode: list[str]) -> list[list[_Row]]:
    """Rows of one episode that lie apart are joined, unless its name has only come round again."""
    numbered = all(row.order is not None for row in rows)
    runs = [list(run) for _, run in groupby(rows, lambda row: row.key)]
    if not episode:
        return [part for run in runs for part in _restarts(run)] if numbered else runs
    joined: dict[tuple[str, ...], list[_Row]] = {}
    for run in runs:
        joined.setdefault(run[0].key, []).extend(run)
    groups = list(joined.values())
    scenes = plain(episode[-1]).startswith("scene")
    named_scenes = scenes and any(_whole(run[0].key[-1]) is None for run in runs)
    apart = all(map(_distinct, groups)) and not named_scenes if numbered else not scenes
    if len(groups) < len(runs):
        done = "joined them" if apart else "took each run of them for an episode"
        notices.print(
            f"{place}: some rows with the same {episode[-1]} lie apart, and we {done}. "
            "--episode-column can name several columns, as in Season,Episode."
        )
    return [
        sorted(group, key=lambda row: row.order or 0) if numbered and _distinct(group) else group
        for group in (groups if apart else runs)
    ]


def _restarts(rows: list[_Row]) -> Iterable[list[_Row]]:
    """A new episode begins where the turns are counted afresh."""
    falls = (i for i in range(1, len(rows)) if (rows[i].order or 0) < (rows[i - 1].order or 0))
    return (rows[start:stop] for start, stop in pairwise([0, *falls, len(rows)]))


def _name(cell: object) -> str:
    """The same for 7 and 7.0."""
    name = unicodedata.normalize("NFKC", as_text(cell))
    return name.removesuffix(".0") if _whole(name) is not None else name


def _distinct(rows: list[_Row]) -> bool:
    return len({row.order for row in rows}) == len(rows)


def _whole(cell: str) -> int | None:
    number = re.fullmatch(r"(\d{1,18})(?:[.,]0+)?", cell)
    return int(number[1]) if number else None
