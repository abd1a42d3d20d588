"""`mmdial score-ranks`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mmdial_fairseq.cli import options
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.reports.tables import TableFormat


def main(
    dialogs: Annotated[
        Path,
        Option(help="The split's dialog file or, if its options were built, DATA/SPLIT.dialogs."),
    ],
    submissions: Annotated[
        list[Path], Argument(metavar="RANKS...", help="A submission file for each system.")
    ] = [],  # noqa: B006 (typer copies it)
    group: options.GroupOption = None,
    dense: Annotated[Path | None, Option(help="Its dense annotations, for NDCG.")] = None,
    intervals: options.IntervalsOption = None,
    style: options.FormatOption = TableFormat.terminal,
    as_json: options.JsonOption = False,
) -> None:
    """Score VisDial submission files with MRR, recall, mean rank and NDCG, a row for each."""
    from mmdial_fairseq.data.manifest import MANIFEST, Manifest
    from mmdial_fairseq.data.visdial.dialogs import Dialogs
    from mmdial_fairseq.evaluation.groups import find_runs, group_scores
    from mmdial_fairseq.evaluation.outputs import system_names
    from mmdial_fairseq.evaluation.submission import round_counts, score_ranks
    from mmdial_fairseq.metrics.ranking import HEADINGS
    from mmdial_fairseq.prepare.visdial.annotations import read_ranks, with_relevance
    from mmdial_fairseq.prepare.visdial.dialogs import read_dialogs
    from mmdial_fairseq.reports.comparison import Column, comparison_json, comparison_tables
    from mmdial_fairseq.reports.groups import group_tables, groups_json

    files = find_runs(group or [], submissions)
    submissions = submissions or [path for paths in files.values() for path in paths]
    if not submissions:
        raise InputError("Give a submission file for each system, or a --group for each.")
    if (dialogs / MANIFEST).exists():
        raise InputError(f"{dialogs} is a whole DATA. Name one split, as {dialogs}/valid.dialogs.")
    if dialogs.is_dir() and (dialogs.parent / MANIFEST).exists():
        manifest = Manifest.load(dialogs.parent)
        manifest.verify(dialogs.name)
        if dense and "built_options" in manifest.split(dialogs.stem).extra:
            raise InputError(
                f"{dialogs} has built options, and {dense} rates other ones. Leave out --dense."
            )
    split = Dialogs.load(dialogs) if dialogs.is_dir() else read_dialogs(dialogs)
    if not len(split.asked()):
        raise InputError(
            f"{dialogs} has no options. Those that were built are in DATA/SPLIT.dialogs: name that."
        )
    if dense:
        split = with_relevance(split, dense)
    scores = {
        name: score_ranks(split, read_ranks(split, path))
        for name, path in zip(system_names(submissions), submissions, strict=True)
    }
    counts, metrics = round_counts(split), next(iter(scores.values()))
    groups = group_scores(files, scores) if metrics else {}
    if as_json:
        records = [r | counts for r in (groups_json(groups) if groups else comparison_json(scores))]
        options.print_json(records if len(records) > 1 else records[0])
    elif not metrics:
        print(f"Complete and valid. {dialogs} has no true answers: the challenge scores it.")
    else:
        columns = {
            name: Column(HEADINGS[name], 2 if name == "mean_rank" else 4) for name in metrics
        }
        shown = len(scores) > 1 if intervals is None else intervals
        units = f"{len(split):,} dialogs" if shown else None
        *tables, last = (
            group_tables(groups, columns, units=units)
            if groups
            else comparison_tables(scores, columns, units=units)
        )
        note = f"{counts['rounds']:,} rounds."
        if counts["ndcg_rounds"] or counts["ndcg_left_out"]:
            note += f" NDCG: {counts['ndcg_rounds']:,} rounds"
            note += f" ({counts['ndcg_left_out']:,} more have no relevant option)."
        options.print_tables([*tables, replace(last, notes=[*last.notes, note])], style)
