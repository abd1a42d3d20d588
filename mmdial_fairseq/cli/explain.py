"""`mmdial explain`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from mmdial_fairseq.cli import options
from mmdial_fairseq.cli.options import print_json
from mmdial_fairseq.errors import InputError


def main(
    data: options.DataArgument,
    path: Annotated[str, Option(help="A DualVD checkpoint.")],
    out: Annotated[Path | None, Option(help="The HTML page to write.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the same as JSON.")] = False,
    split: Annotated[str, Option(help="The split to take dialogs from.")] = "valid",
    images: options.ImagesOption = None,
    image_id: Annotated[
        list[int] | None, Option(help="Explain the dialog about this image. May be repeated.")
    ] = None,
    dialogs: Annotated[
        int, Option(min=1, help="Without --image-id: how many, from the first.")
    ] = 5,
    top: Annotated[int, Option(min=1, help="Answers to show, besides the true one.")] = 3,
    feature_set: options.FeatureSetOption = None,
    precision: options.PrecisionOption = "auto",
    cpu: options.CpuOption = False,
    user_dir: options.UserDirOption = None,
) -> None:
    """Show what DualVD attends to in each round: objects, relations, captions and its gate."""
    if not (out or as_json):
        raise InputError("Give --out PAGE.html, --json, or both.")
    from mmdial_fairseq.console import notices
    from mmdial_fairseq.evaluation.explanation import explain
    from mmdial_fairseq.reports.explain import write_explanation

    models, task = options.load_models(
        path,
        task="visdial",
        user_dir=user_dir,
        cpu=cpu,
        data=data,
        feature_set=feature_set,
        precision=precision,
    )
    records = explain(models, task, split, image_id or [], dialogs, top)
    if out:
        write_explanation(out, records, images, f"{models[0].arch} on {split}")
        notices.print(f"Wrote {out}")
    if as_json:
        print_json(records)
