"""`mmdial human export` and `mmdial human report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mmdial_fairseq.cli import options
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.reports.tables import TableFormat


def export(
    outputs: options.SystemsArgument,
    out: Annotated[
        Path,
        Option(dir_okay=False, help="The page to write. Its key goes beside it, as NAME.key.json."),
    ] = Path("study.html"),
    raw: options.RawOption = None,
    images: options.ImagesOption = None,
    split: options.SplitOption = None,
    samples: Annotated[int, Option(min=1, help="How many contexts to rate.")] = 100,
    seed: options.SampleSeedOption = 1,
    turns: options.TurnsOption = 3,
) -> None:
    """Write a page on which people rate the systems' replies, unnamed and in random order."""
    from mmdial_fairseq.evaluation.outputs import read_systems
    from mmdial_fairseq.evaluation.study import draw_places, draw_study, read_key, write_key
    from mmdial_fairseq.reports.human import write_study
    from mmdial_fairseq.reports.scenes import Scenes

    systems = read_systems(outputs, allow_withheld=True)
    first = next(iter(systems.values()))
    scenes = Scenes(list(systems.values()), turns, raw=raw, split=split, images=images)
    places = draw_places(first, scenes.episodes, scenes.reach, samples, seed)
    shown = {place: scenes.before(place) for place in places}
    study = draw_study(systems, shown, scenes.episodes, seed)
    key = out.with_suffix(".key.json")
    if key.exists() and read_key(key) != study:
        raise InputError(
            f"{key} is the key of another study, whose ratings cannot be read without it. "
            "Choose another --out, or delete it."
        )
    write_study(out, study, shown.values())
    write_key(key, study)
    print(f"Send {out} to the raters: {len(study.items):,} contexts.")
    if len(places) < min(samples, len(first.replies)):
        print("Any other would give away a true reply. A lower --turns leaves room for more.")
    print(f"Keep {key} from them: mmdial human report needs it to name the systems.")


def report(
    key: Annotated[Path, Argument(help="The .key.json file that export wrote.")],
    ratings: Annotated[list[Path], Argument(help="The file that each rater saved.")],
    style: options.FormatOption = TableFormat.terminal,
    as_json: options.JsonOption = False,
) -> None:
    """Join raters' files into a No/Unsure/Yes table, with paired tests."""
    from mmdial_fairseq.evaluation.study import join_ratings, read_key
    from mmdial_fairseq.reports.human import results_json, results_tables

    results = join_ratings(read_key(key), ratings)
    if as_json:
        options.print_json(results_json(results))
    else:
        options.print_tables(results_tables(results), style)
