"""`mmdial prepare visdial`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def main(
    dialogs: Annotated[Path, Argument(help="One split's dialogs, in VisDial's JSON layout.")],
    data: Annotated[Path, Argument(help="The directory to write, or to add this split to.")],
    split: Annotated[str, Option(help="Its name. train comes first: it builds the vocabulary.")],
    features: Annotated[
        list[Path] | None,
        Option(
            help="Regions: an h5, read where it lies, or bottom-up attention's .tsv. Repeat it "
            "for several files. X.tsv also stands for its parts X.tsv.0, X.tsv.1 and so on."
        ),
    ] = None,
    captions: Annotated[
        Path | None, Option(help="Dense captions, in DualVD's or DenseCap's JSON.")
    ] = None,
    dense: Annotated[Path | None, Option(help="Dense relevance annotations, for NDCG.")] = None,
    glove: Annotated[
        Path | None,
        Option(help="Word vectors to start from: GloVe or word2vec text, or a .json table."),
    ] = None,
    elmo: Annotated[
        Path | None, Option(help="A frozen vector for each word, in the same formats.")
    ] = None,
    feature_set: Annotated[
        str, Option(help="A name for these --features. Other sets are kept.")
    ] = "default",
    copy_features: Annotated[
        bool, Option("--copy-features", help="Write a float16 copy of them into DATA.")
    ] = False,
    tokenizer_from: Annotated[
        Path | None, Option(help="Take the vocabulary of this DATA or checkpoint.")
    ] = None,
    min_count: Annotated[
        int, Option(min=1, help="A word that train has less often is unknown.")
    ] = 5,
    options: Annotated[
        int | None,
        Option(
            min=2,
            max=1000,
            help="Options to build a round, if DIALOGS has none.",
            show_default="100",
        ),
    ] = None,
    seed: Annotated[
        int | None, Option(min=0, help="Decides the options that are built.", show_default="1")
    ] = None,
    overwrite: Annotated[
        bool,
        Option(
            "--overwrite",
            help="Let built options change, or the vocabulary, which drops the other splits.",
        ),
    ] = False,
) -> None:
    """Add one split of VisDial, or of your own dialogs in its layout, to DATA."""
    arguments = dict(locals())
    from mmdial_fairseq.console import console
    from mmdial_fairseq.prepare.visdial.check import split_summary, vocabulary_summary
    from mmdial_fairseq.prepare.visdial.sources import Request
    from mmdial_fairseq.prepare.visdial.split import prepare_split

    manifest = prepare_split(Request(**arguments))
    console.print(f"Prepared {split} in {data}")
    for line in (*split_summary(manifest, split), *vocabulary_summary(manifest)):
        console.print(f"  {line}")
