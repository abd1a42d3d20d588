"""`mmdial check`."""

from typing import Annotated

from typer import Option

from mmdial_fairseq.cli.model_options import DataArgument


def main(
    data: DataArgument,
    everything: Annotated[
        bool, Option("--all", help="Read every row of the features, not a sample.")
    ] = False,
) -> None:
    """Verify a prepared directory, and say what is in it."""
    from mmdial_fairseq.console import console
    from mmdial_fairseq.data.manifest import MANIFEST, Manifest
    from mmdial_fairseq.data.openvidial.directory import open_directory
    from mmdial_fairseq.prepare import check_openvidial, check_visdial

    manifest = Manifest.load(data) if (data / MANIFEST).exists() else open_directory(data)
    checker = check_visdial if manifest.task == "visdial" else check_openvidial
    for line in checker.report(manifest, everything=everything):
        console.print(line)
    console.print(f"No fault found in {data}.")
