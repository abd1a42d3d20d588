"""The options and the printing that the evaluation commands share."""

import json
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from mmdial_fairseq.reports.tables import Table, TableFormat

if TYPE_CHECKING:
    from mmdial_fairseq.evaluation.replies import Output


class Tokenize(StrEnum):
    auto = "auto"
    moses = "moses"
    none = "none"


JsonOption = Annotated[bool, Option("--json", help="Print JSON in place of tables.")]
FormatOption = Annotated[
    TableFormat, Option("--format", help="How to write tables. LaTeX needs booktabs.")
]
IntervalsOption = Annotated[
    bool | None,
    Option(
        help="Show intervals, and paired tests against the first system.",
        show_default="with several systems",
    ),
]
TokenizeOption = Annotated[
    Tokenize,
    Option(
        help="How BLEU and Dist split text. auto is moses, unless the file says that its data "
        "was prepared with --pretokenized."
    ),
]
SystemsArgument = Annotated[
    list[Path],
    Argument(
        metavar="OUTPUT...",
        help="For each system, what fairseq-generate printed or its --nbest-out file.",
    ),
]
RawOption = Annotated[
    Path | None, Option(help="The raw corpus, whose SPLIT_images folder holds the frames.")
]
SplitOption = Annotated[str, Option(help="The split that was generated.")]
SampleSeedOption = Annotated[int, Option(min=0, help="Decides the random sample.")]
TurnsOption = Annotated[int, Option(min=1, help="Most turns of context to show.")]


def is_pretokenized(tokenize: Tokenize, outputs: Iterable[Output]) -> bool:
    if tokenize is Tokenize.auto:
        return any(output.pretokenized for output in outputs)
    return tokenize is Tokenize.none


def print_tables(tables: Iterable[Table], style: TableFormat) -> None:
    print("\n\n".join(table.render(style) for table in tables))


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))
