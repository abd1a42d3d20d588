"""`mmdial ingest`: tables, chat logs, subtitles and videos to a raw corpus."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from mmdial_fairseq.console import console, notices
from mmdial_fairseq.reports.tables import Table

USUAL = "found by its name"


def main(
    sources: Annotated[
        list[Path],
        Argument(
            exists=True,
            help="Tables (CSV, TSV, Excel, Parquet), JSON Lines chat logs, subtitles (SRT, VTT, "
            "ASS), videos with subtitles beside them, or folders of these.",
        ),
    ],
    raw: Annotated[Path, Argument(file_okay=False, help="The folder to create.")],
    text_column: Annotated[
        str | None,
        Option(help="The column, or a log's key, with what is said.", show_default=USUAL),
    ] = None,
    speaker_column: Annotated[
        str | None, Option(help="The one with who says it, or '' for none.", show_default=USUAL)
    ] = None,
    episode_column: Annotated[
        str | None,
        Option(
            help="The one that names the episode, or several: Season,Scene.", show_default=USUAL
        ),
    ] = None,
    split_column: Annotated[
        str | None, Option(help="The one that says train, valid or test.", show_default=USUAL)
    ] = None,
    image_column: Annotated[
        str | None, Option(help="The one with the path of the turn's image.", show_default=USUAL)
    ] = None,
    pause: Annotated[
        float, Option(min=0, help="Seconds without speech that start a new episode.")
    ] = 5.0,
    split_by: Annotated[
        Literal["video", "episode"] | None,
        Option(
            help="What is kept whole in one split. Any other file counts as a video.",
            show_default="video if there are 10 or more, else episode",
        ),
    ] = None,
    valid: Annotated[
        float | None, Option(min=0, max=1, help="The share that goes to valid.", show_default="0.1")
    ] = None,
    test: Annotated[
        float | None, Option(min=0, max=1, help="The share that goes to test.", show_default="0.1")
    ] = None,
    seed: Annotated[int, Option(help="Seeds the division into splits.")] = 1,
    language: Annotated[
        str | None, Option(help="Among several subtitles, `en` takes film.en.srt.")
    ] = None,
    max_side: Annotated[
        int, Option(min=16, help="Larger images are scaled down to this many pixels.")
    ] = 1280,
    overwrite: Annotated[
        bool,
        Option("--overwrite", help="Replace an earlier corpus, and drop its extracted features."),
    ] = False,
) -> None:
    """Turn tables, chat logs, subtitles or videos into a corpus for `extract` and `prepare`."""
    from mmdial_fairseq.ingest.columns import Columns
    from mmdial_fairseq.ingest.corpus import SEAL, write_corpus
    from mmdial_fairseq.ingest.overwriting import require_target
    from mmdial_fairseq.ingest.sources import open_sources
    from mmdial_fairseq.ingest.splits import assign_splits
    from mmdial_fairseq.prepare.openvidial.raw import MAX_TURN_CHARACTERS
    from mmdial_fairseq.writing import locked_directory

    columns = Columns(text_column, speaker_column, episode_column, split_column, image_column)
    with locked_directory(raw, SEAL):
        require_target(raw, overwrite=overwrite)
        opened = open_sources(sources, columns, pause, language)
        assignment, how = assign_splits(opened, split_by, valid, test, seed)
        splits = write_corpus(opened, assignment, raw, max_side)

    rows = []
    for split in splits:
        speakers = {name.casefold() for name in split.speakers if name}
        counted = split.episodes, split.turns, speakers, split.without_image
        rows.append([split.name, *(f"{len(items):,}" for items in counted)])
    header = ["Split", "Episodes", "Turns", "Speakers", "Without an image"]
    console.print(Table(header, rows).render())
    if long := sum(len(turn) > MAX_TURN_CHARACTERS for split in splits for turn in split.turns):
        notices.print(
            f"{long:,} turn(s) have over {MAX_TURN_CHARACTERS:,} characters. Shorten them, "
            "or `prepare` will refuse them."
        )
    pictured = any(len(split.without_image) < len(split.turns) for split in splits)
    folder = shlex.quote(str(raw))
    step = f"extract {folder}" if pictured else f"prepare openvidial {folder} DATA"
    console.print(f"{how} Next: mmdial {step}")
