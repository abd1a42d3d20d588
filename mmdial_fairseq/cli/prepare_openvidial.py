"""`mmdial prepare openvidial`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def main(
    raw: Annotated[Path, Argument(help="Folder with SPLIT.origin.txt and SPLIT.dialogue.jsonl.")],
    data: Annotated[Path, Argument(help="Directory to write, for fairseq-train to read.")],
    vocab_size: Annotated[
        int | None,
        Option(min=1, help="Symbols to learn. Default: 30,000, or fewer for a small corpus."),
    ] = None,
    tokenizer_from: Annotated[
        Path | None, Option(help="Take the vocabulary of this DATA or checkpoint, to fine-tune.")
    ] = None,
    pretokenized: Annotated[
        bool, Option("--pretokenized", help="The text is already tokenized: BLEU must not redo it.")
    ] = False,
    copy_features: Annotated[
        bool,
        Option("--copy-features", help="Copy the features into DATA, as float16, for a fast disk."),
    ] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace DATA's vocabulary, which its checkpoints need.")
    ] = False,
) -> None:
    """Binarize dialogs in OpenViDial's layout, and pick up their features."""
    from mmdial_fairseq.console import console
    from mmdial_fairseq.prepare.openvidial.corpus import prepare_openvidial

    manifest = prepare_openvidial(
        raw,
        data,
        vocab_size=vocab_size,
        tokenizer_from=tokenizer_from,
        pretokenized=pretokenized,
        copy=copy_features,
        overwrite=overwrite,
    )
    console.print(f"Prepared {data}, with a vocabulary of {len(manifest.vocabulary):,}.")
    for name, split in manifest.splits.items():
        counts = split.counts
        console.print(
            f"{name}: {counts['turns']:,} turns in {counts['episodes']:,} episodes, "
            f"{counts['tokens']:,} tokens"
            + (f", {counts['speakers']:,} speakers" if counts.get("speakers") else "")
        )
        if counts["unused_lines"]:
            console.print(f"  left out: {counts['unused_lines']:,} lines that are in no episode")
        for feature_set, files in split.features.items():
            for kind, file in files.items():
                console.print(f"  {kind} ({feature_set}): {file.shape} in {file.path}")
        if not split.features:
            console.print("  no features; for the visual models, run `mmdial extract` first")
