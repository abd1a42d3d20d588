"""`mmdial check`."""

from typing import Annotated

from typer import Option

from mmdial_fairseq.cli.options import DataArgument


def main(
    data: DataArgument,
    everything: Annotated[
        bool, Option("--all", help="Read every row of the features, not a sample.")
    ] = False,
) -> None:
    """Verify a prepared directory, and say what is in it."""
    from mmdial_fairseq.console import console
    from mmdial_fairseq.data.manifest import MANIFEST, Manifest

    if (data / MANIFEST).exists() and (manifest := Manifest.load(data)).task == "visdial":
        from mmdial_fairseq.prepare.visdial.check import report
    else:  # only this needs fairseq, which is slow to import
        from mmdial_fairseq.data.openvidial.directory import open_directory
        from mmdial_fairseq.prepare.openvidial.check import report

        manifest = open_directory(data)
    for line in report(manifest, everything=everything):
        console.print(line)
    console.print(f"No fault found in {data}.")
