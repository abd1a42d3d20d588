"""`mmdial ingest`: videos and chat logs to a raw corpus."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from mmdial_fairseq.console import console
from mmdial_fairseq.errors import require_extra
from mmdial_fairseq.reports.tables import Table

ENOUGH_VIDEOS = 10
SHARE = 0.1


def main(
    sources: Annotated[
        list[Path],
        Argument(
            exists=True,
            help="Videos with SRT, VTT or ASS subtitles beside them, JSON Lines chat logs, "
            "or folders of these.",
        ),
    ],
    raw: Annotated[Path, Argument(file_okay=False, help="The folder to create.")],
    pause: Annotated[
        float, Option(min=0, help="Seconds without speech that start a new episode.")
    ] = 5.0,
    split_by: Annotated[
        Literal["video", "episode"] | None,
        Option(
            help="What is kept whole in one split. A chat log counts as a video.",
            show_default=f"video if there are {ENOUGH_VIDEOS} or more, else episode",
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
    """Turn videos with subtitles, or chat logs, into a corpus for `extract` and `prepare`."""
    require_extra("av", "pysubs2")
    from mmdial_fairseq.ingest.corpus import SEAL, write_corpus
    from mmdial_fairseq.ingest.overwriting import require_target
    from mmdial_fairseq.ingest.sources import assign_splits, given_splits, open_sources
    from mmdial_fairseq.writing import locked_directory

    with locked_directory(raw, SEAL):
        require_target(raw, overwrite=overwrite)
        opened = open_sources(sources, pause, language)
        unit = "file name"
        if (split_by, valid, test) != (None, None, None) or not (names := given_splits(opened)):
            unit = split_by or ("video" if len(opened) >= ENOUGH_VIDEOS else "episode")
            valid, test = (SHARE if share is None else share for share in (valid, test))
            names = assign_splits(
                opened, by_video=unit == "video", valid=valid, test=test, seed=seed
            )
        splits = write_corpus(opened, names, raw, max_side)

    rows = [
        [split.name, *(f"{len(n):,}" for n in (split.episodes, split.turns, split.without_image))]
        for split in splits
    ]
    console.print(Table(["Split", "Episodes", "Turns", "Without an image"], rows).render())
    console.print(f"Split by {unit}. Next: mmdial extract {raw}")
