"""`mmdial score`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from mmdial_fairseq.cli import options
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.reports.tables import TableFormat


def main(
    outputs: options.SystemsArgument = [],  # noqa: B006 (typer copies it)
    group: options.GroupOption = None,
    hyp: Annotated[Path | None, Option(help="Plain replies, one a line.")] = None,
    ref: Annotated[Path | None, Option(help="Their references, one a line.")] = None,
    tokenize: options.TokenizeOption = options.Tokenize.auto,
    partial: Annotated[
        bool, Option("--partial", help="Score outputs that skip ids, such as a single shard.")
    ] = False,
    intervals: options.IntervalsOption = None,
    style: options.FormatOption = TableFormat.terminal,
    as_json: options.JsonOption = False,
) -> None:
    """Score generated replies with BLEU, Dist and ROUGE, a row for each system."""
    from mmdial_fairseq.console import notices
    from mmdial_fairseq.evaluation.groups import Group, find_runs, group_scores
    from mmdial_fairseq.evaluation.outputs import read_plain, read_systems
    from mmdial_fairseq.evaluation.predictions import check_whole
    from mmdial_fairseq.evaluation.text_scores import BASELINE, score_systems
    from mmdial_fairseq.metrics.bleu import bleu_signature
    from mmdial_fairseq.reports.comparison import TEXT_COLUMNS, comparison_json, comparison_tables
    from mmdial_fairseq.reports.groups import group_tables, groups_json

    files = find_runs(group or [], outputs)
    outputs = outputs or [path for paths in files.values() for path in paths]
    if outputs and not (hyp or ref):
        systems = read_systems(outputs)
    elif hyp and ref and not outputs:
        systems = {hyp.stem: read_plain(hyp, ref)}
    else:
        raise InputError("Give either outputs of fairseq-generate, or both --hyp and --ref.")
    first = next(iter(systems.values()))
    pretokenized = options.is_pretokenized(tokenize, systems.values())
    if not partial:
        check_whole(first)
    stock = {name: options.note_stock_reply(name, o.replies) for name, o in systems.items()}
    if intervals is None:
        intervals = len(systems) > 1
    if (intervals or as_json) and first.reply_as and not any(o.listed for o in systems.values()):
        notices.print(
            f"warning: {first.path} has only some speakers' turns, so its episodes are a guess "
            "and intervals may be too narrow. An --nbest-out file states them."
        )

    scores = score_systems(systems, pretokenized=pretokenized)
    groups = group_scores(files, scores)
    if groups and BASELINE in scores:
        groups[BASELINE] = Group({BASELINE: scores[BASELINE]})
    signature = bleu_signature(pretokenized)
    if as_json:
        records = groups_json(groups) if groups else comparison_json(scores)
        shared = {"replies": len(first.replies), "signature": signature}
        baseline = {"repeat_last_turn": records.pop()} if BASELINE in scores else {}
        for record in records:
            for run in record.get("runs", [record]):
                run["stock_reply"] = stock[run["system"]]
            record |= shared | baseline
        options.print_json(records if len(records) > 1 else records[0])
        return

    units = first.units if intervals else None
    *tables, last = (
        group_tables(groups, TEXT_COLUMNS, units=units)
        if groups
        else comparison_tables(scores, TEXT_COLUMNS, units=units)
    )
    notes = [*last.notes, f"{len(first.replies):,} replies. BLEU: {signature}"]
    options.print_tables([*tables, replace(last, notes=notes)], style)
