"""`mmdial tune`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from mmdial_fairseq.cli import options
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.reports.tables import TableFormat

Metric = Literal[
    "bleu1", "bleu2", "bleu4", "dist1", "dist2", "dist3", "dist4", "rouge1", "rouge2", "rouge4",
    "mrr", "ndcg", "r1", "r5", "r10",
]  # fmt: skip
TEXT_SHOWN = ("bleu1", "bleu2", "bleu4", "dist1", "dist2", "rouge1", "length")


def main(
    nbest: Annotated[
        list[Path],
        Argument(help="The --nbest-out file of the valid split, or all of its shards."),
    ],
    metric: Annotated[
        Metric | None,
        Option(help="What to maximise.", show_default="bleu2, or mrr for ranked options"),
    ] = None,
    min_dist2: Annotated[
        float, Option(min=0, max=1, help="Accept only weights that reach this Dist-2.")
    ] = 0,
    test: Annotated[
        list[Path] | None,
        Option(help="Lists that have no say in the weights, to score with them. Repeatable."),
    ] = None,
    tokenize: options.TokenizeOption = options.Tokenize.auto,
    style: options.FormatOption = TableFormat.terminal,
    as_json: options.JsonOption = False,
) -> None:
    """Find the --mi-weights that score best on an N-best file, without running a model."""
    from mmdial_fairseq.evaluation.nbest import read_nbest
    from mmdial_fairseq.evaluation.tuning import RankedLists, WrittenLists, tune
    from mmdial_fairseq.metrics.ranking import HEADINGS
    from mmdial_fairseq.reports.comparison import (
        TEXT_COLUMNS,
        Column,
        comparison_json,
        comparison_tables,
    )

    outputs = [read_nbest(nbest), *(read_nbest([path]) for path in test or ())]
    ranked = metric in HEADINGS if metric else outputs[0].replies[0].truth is not None
    goal = metric or ("mrr" if ranked else "bleu2")
    if ranked and min_dist2:
        raise InputError("--min-dist2 is for written replies. Leave it out here.")
    pretokenized = options.is_pretokenized(tokenize, outputs)
    lists, *tests = (
        RankedLists(output) if ranked else WrittenLists(output, pretokenized, min_dist2)
        for output in outputs
    )
    for other in tests:
        if other.names != lists.names:
            raise InputError(
                f"{other.output.path} has the terms {', '.join(other.names)}, but {nbest[0]} has "
                f"{', '.join(lists.names)}. Write both with the same scorers."
            )
    tuning = tune(lists, goal)
    forward, *others = tuning.alone()
    systems = {"forward only": forward}
    if ranked:
        systems |= {f"{name} only": w for name, w in zip(lists.names[1:], others, strict=True)}
    systems["tuned"] = tuning.weights
    own, *tested = (
        {name: each.scores(w) for name, w in systems.items()} for each in (lists, *tests)
    )
    stock: dict[str, Any] | None = None
    if isinstance(lists, WrittenLists):
        if (reached := own["tuned"]["dist2"].value) < min_dist2 - 1e-9:
            raise InputError(
                f"{nbest[0]}: no weights reach a Dist-2 of {min_dist2:g}; the highest found is "
                f"{reached:.4f}. Lower --min-dist2, or generate more varied candidates."
            )
        stock = options.note_stock_reply("The model without MI", lists.replies(forward))
        stock = stock or options.note_stock_reply(
            "The model with MI", lists.replies(tuning.weights)
        )

    if as_json:
        options.print_json(
            {
                "mi_weights": tuning.mi_weights,
                "weights": tuning.all_weights,
                "metric": goal,
                **{key: estimate.value for key, estimate in own["tuned"].items()},
                "forward_only": {key: e.value for key, e in own["forward only"].items()},
                "stock_reply": stock,
                "tests": list(map(comparison_json, tested)),
            }
        )
        return
    columns = {key: column for key, column in TEXT_COLUMNS.items() if key in (*TEXT_SHOWN, goal)}
    if ranked:
        columns = {key: Column(HEADINGS[key], 2 if key == "mean_rank" else 4) for key in HEADINGS}
    for each, scores in zip((lists, *tests), (own, *tested), strict=True):
        shown = {key: column for key, column in columns.items() if key in scores["tuned"]}
        units = None if each is lists else each.output.units
        print(f"{each.output.path}\n" * bool(tests), end="")
        options.print_tables(comparison_tables(scores, shown, units=units), style)
        print()
    print(f"Best {columns[goal].heading} on the {len(outputs[0].replies):,} replies of {nbest[0]}:")
    print(f"--mi-weights {tuning.mi_weights}")
