"""`mmdial vectors`: a frozen table of word vectors, where DualVD has ELMo's."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mmdial_fairseq.cli.options import CpuOption
from mmdial_fairseq.console import console
from mmdial_fairseq.errors import InputError


def main(
    source: Annotated[
        Path, Argument(exists=True, help="VisDial's training dialogs, or a prepared directory.")
    ],
    out: Annotated[Path, Option(help="The .json table to write, for `prepare visdial --elmo`.")],
    captions: Annotated[
        Path | None, Option(help="The dialogs' dense captions, whose words are added.")
    ] = None,
    model: Annotated[
        str, Option(help="A Hugging Face text encoder, by name or folder.")
    ] = "google-bert/bert-base-uncased",
    cpu: CpuOption = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing table.")] = False,
) -> None:
    """Give each word a vector from a pretrained text encoder, for users with no ELMo table."""
    from mmdial_fairseq.features.compute import Compute
    from mmdial_fairseq.features.word_vectors import WordEncoder, read_words, write_table

    if out.suffix.lower() != ".json":
        raise InputError(f"--out {out}: the table is JSON, so end its name in .json.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Name another file, or pass --overwrite.")
    words = read_words(source, captions)
    write_table(WordEncoder(model, Compute.choose("fp32", cpu=cpu)).vectors(words), out)
    console.print(f"{out}: {len(words):,} words. Next: mmdial prepare visdial ... --elmo {out}")
