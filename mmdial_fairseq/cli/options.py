"""The options and the printing that several commands share."""

import json
from collections.abc import Iterable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mmdial_fairseq.console import notices
from mmdial_fairseq.evaluation.predictions import Output, Prediction, stock_reply
from mmdial_fairseq.reports.tables import Table, TableFormat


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
        help="How BLEU and Dist split text. auto is moses, unless the text is tokenised already."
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
    Path | None, Option(help="The raw corpus, for contexts, speakers and frames.")
]
ImagesOption = Annotated[
    Path | None,
    Option(help="For VisDial, a folder of images, each named with its id as the last number."),
]
GroupOption = Annotated[
    list[str] | None,
    Option(
        "--group",
        metavar="NAME=FILE,FILE",
        help="One system's runs, a file for each seed. A file may be a pattern. Repeatable.",
    ),
]
SplitOption = Annotated[
    str | None,
    Option(help="The split that was generated.", show_default="an N-best file's own, or test"),
]
SampleSeedOption = Annotated[int, Option(min=0, help="Decides the random sample.")]
TurnsOption = Annotated[int, Option(min=1, help="Most turns of context to show.")]


def is_pretokenized(tokenize: Tokenize, outputs: Iterable[Output]) -> bool:
    if tokenize is Tokenize.auto:
        return any(output.pretokenized or output.looks_tokenized for output in outputs)
    return tokenize is Tokenize.none


def note_stock_reply(name: str, replies: Sequence[Prediction]) -> dict[str, Any] | None:
    """If a system gave one reply to most contexts, say so, and return that for the JSON."""
    if (stock := stock_reply(replies)) is None:
        return None
    text, count = stock
    notices.print(
        f"warning: {name} gave the same reply, {text!r}, to {count:,} of {len(replies):,} "
        "contexts. Its scores measure that sentence, not a model of dialog: train it further."
    )
    return {"text": text, "count": count}


def print_tables(tables: Iterable[Table], style: TableFormat) -> None:
    print("\n\n".join(table.render(style) for table in tables))


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


DataArgument = Annotated[Path, Argument(help="A prepared directory.")]
FeatureSetOption = Annotated[
    str | None, Option(help="Which named features to read.", show_default="the checkpoint's")
]
PrecisionOption = Annotated[
    str, Option(help="auto (bf16 where the hardware has it), fp32, bf16 or int8.")
]
CpuOption = Annotated[bool, Option("--cpu", help="Use the CPU even if there is a GPU.")]
UserDirOption = Annotated[
    Path | None, Option(help="Your own plugin, if the checkpoint's architecture is from one.")
]


BackwardOption = Annotated[Path | None, Option(help="A backward_text checkpoint to rerank with.")]
DiscriminatorOption = Annotated[
    str | None, Option(help="Discriminators to rerank with, as a.pt or a.pt:b.pt.")
]
DualVDOption = Annotated[str | None, Option(help="For VisDial, DualVDs to rerank with, likewise.")]
TermsOption = Annotated[
    str | None,
    Option(help="More terms, as a or a,b: length, frequency, consensus, or a --user-dir's."),
]
WeightsOption = Annotated[
    str | None,
    Option(help="For the model and then each scorer, as in 0.5,0.2,0.3.", show_default="equal"),
]


BeamOption = Annotated[int | None, Option(min=1, help="Hypotheses searched.", show_default="5")]
SamplingOption = Annotated[
    bool | None, Option(help="Draw the hypotheses at random, for more varied replies.")
]
TopKOption = Annotated[int | None, Option(min=1, help="Draw from so many likeliest tokens.")]
TopPOption = Annotated[
    float | None, Option(min=0, max=1, help="Draw from the likeliest tokens that have this share.")
]
TemperatureOption = Annotated[float | None, Option(help="Below 1, replies are more predictable.")]
NgramOption = Annotated[int | None, Option(min=0, help="Repeat no run of so many tokens.")]
ReplyAsOption = Annotated[str | None, Option(help="Who the model speaks as.")]
RelationEncoderOption = Annotated[
    Path | None, Option(help="Where `extract --relations`'s checkpoint is now, if it moved.")
]


def load_models(path: str, **arguments: Any) -> tuple[list[Any], Any]:
    """`load_checkpoint`, in a process that is ours to tune."""
    from mmdial_fairseq.checkpoint.loading import load_checkpoint
    from mmdial_fairseq.runtime.cpu import keep_freed_memory

    keep_freed_memory()
    return load_checkpoint(path, **arguments)
