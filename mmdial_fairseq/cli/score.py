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
    from mmdial_fairseq.evaluation.outputs import read_plain, read_systems
    from mmdial_fairseq.evaluation.predictions import check_whole
    from mmdial_fairseq.evaluation.text_scores import BASELINE, score_systems
    from mmdial_fairseq.metrics.bleu import bleu_signature
    from mmdial_fairseq.reports.comparison import TEXT_COLUMNS, comparison_json, comparison_tables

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

    scores = score_systems(systems, pretokenized=pretokenized)
    signature = bleu_signature(pretokenized)
    if as_json:
        records = comparison_json(scores)
        shared = {"replies": len(first.replies), "signature": signature}
        baseline = {"repeat_last_turn": records.pop()} if BASELINE in scores else {}
        records = [r | shared | {"stock_reply": stock[r["system"]]} | baseline for r in records]
        options.print_json(records if len(records) > 1 else records[0])
        return

    if intervals is None:
        intervals = len(systems) > 1
    units = first.units if intervals else None
    *tables, last = comparison_tables(scores, TEXT_COLUMNS, units=units)
    notes = [*last.notes, f"{len(first.replies):,} replies. BLEU: {signature}"]
    options.print_tables([*tables, replace(last, notes=notes)], style)
