"""`mmdial tune`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from mmdial_fairseq.cli import options
from mmdial_fairseq.reports.tables import TableFormat

Metric = Literal[
    "bleu1", "bleu2", "bleu4", "dist1", "dist2", "dist3", "dist4", "rouge1", "rouge2", "rouge4"
]


def main(
    nbest: Annotated[
        list[Path],
        Argument(help="The --nbest-out file of the valid split, or all of its shards."),
    ],
    metric: Annotated[Metric, Option(help="What to maximise.")] = "bleu2",
    min_dist2: Annotated[
        float, Option(min=0, max=1, help="Accept only weights that reach this Dist-2.")
    ] = 0,
    tokenize: options.TokenizeOption = options.Tokenize.auto,
    as_json: options.JsonOption = False,
) -> None:
    """Find the --mi-weights that score best on an N-best file, without running a model."""
    from mmdial_fairseq.evaluation.nbest import read_nbest
    from mmdial_fairseq.evaluation.text_scores import tune
    from mmdial_fairseq.reports.comparison import TEXT_COLUMNS, comparison_tables

    output = read_nbest(nbest)
    pretokenized = options.is_pretokenized(tokenize, [output])
    tuning = tune(output, metric, pretokenized=pretokenized, min_dist2=min_dist2)
    stock = options.note_stock_reply("The model without MI", tuning.forward_only.replies)
    stock = stock or options.note_stock_reply("The model with MI", tuning.tuned.replies)
    if as_json:
        options.print_json(
            {
                "mi_weights": tuning.mi_weights,
                "weights": tuning.weights,
                "metric": metric,
                **{key: estimate.value for key, estimate in tuning.tuned.scores.items()},
                "forward_only": {key: e.value for key, e in tuning.forward_only.scores.items()},
                "stock_reply": stock,
            }
        )
        return

    shown = {"bleu1", "bleu2", "bleu4", "dist1", "dist2", "rouge1", "length", metric}
    columns = {key: column for key, column in TEXT_COLUMNS.items() if key in shown}
    systems = {"forward only": tuning.forward_only.scores, "tuned": tuning.tuned.scores}
    options.print_tables(comparison_tables(systems, columns, units=None), TableFormat.terminal)
    print(f"\nBest {columns[metric].heading} on these {len(output.replies):,} replies:")
    print(f"--mi-weights {tuning.mi_weights}")
