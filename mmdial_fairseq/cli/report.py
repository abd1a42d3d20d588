"""`mmdial report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from mmdial_fairseq.cli import options


def main(
    outputs: options.SystemsArgument,
    out: Annotated[Path, Option(help="The page to write.")] = Path("report.html"),
    raw: options.RawOption = None,
    images: options.ImagesOption = None,
    split: options.SplitOption = None,
    samples: Annotated[int, Option(min=1, help="How many replies to show.")] = 20,
    seed: options.SampleSeedOption = 1,
    changed: Annotated[
        bool, Option("--changed", help="Sample only replies that MI changed.")
    ] = False,
    differ: Annotated[
        bool, Option("--differ", help="Sample only replies on which the systems differ.")
    ] = False,
    ids: Annotated[
        list[int] | None, Option("--id", help="Show this reply, not a sample. Repeatable.")
    ] = None,
    turns: options.TurnsOption = 3,
) -> None:
    """Write a page of contexts, frames and each system's reply, with the lists that MI reranked."""
    from mmdial_fairseq.evaluation.outputs import read_systems
    from mmdial_fairseq.reports.examples import choose_examples, write_examples
    from mmdial_fairseq.reports.scenes import Scenes

    systems = read_systems(outputs, allow_withheld=True)
    scenes = Scenes(list(systems.values()), turns, raw=raw, split=split, images=images)
    places, selection = choose_examples(
        systems, ids=ids or [], samples=samples, seed=seed, changed=changed, differ=differ
    )
    write_examples(out, systems, scenes, places, selection)
    print(f"Wrote {len(places):,} examples to {out}")
