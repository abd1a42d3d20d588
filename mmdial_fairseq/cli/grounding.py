"""`mmdial grounding`."""

from typing import Annotated

from typer import Option

from mmdial_fairseq.cli import options
from mmdial_fairseq.reports.tables import TableFormat


def main(
    data: options.DataArgument,
    path: Annotated[
        str, Option(help="A generator or a DualVD checkpoint, or an ensemble as a.pt:b.pt.")
    ],
    split: Annotated[str, Option(help="The split to score.")] = "valid",
    batch_size: Annotated[
        int | None, Option(min=1, help="Samples a batch.", show_default="64; 15 for DualVD")
    ] = None,
    feature_set: options.FeatureSetOption = None,
    precision: options.PrecisionOption = "auto",
    cpu: options.CpuOption = False,
    user_dir: options.UserDirOption = None,
    style: options.FormatOption = TableFormat.terminal,
    as_json: options.JsonOption = False,
) -> None:
    """Measure how much a model uses its images, by giving it those of other dialogs."""
    from mmdial_fairseq.errors import InputError
    from mmdial_fairseq.evaluation.grounding import openvidial_grounding, visdial_grounding
    from mmdial_fairseq.reports.comparison import loss_report, mrr_report

    models, task = options.load_models(
        path, user_dir=user_dir, cpu=cpu, data=data, feature_set=feature_set, precision=precision
    )
    if task.name == "visdial" and task.ranks_only:
        table, record = mrr_report(*visdial_grounding(models, task, split, batch_size or 15))
    elif task.name in ("openvidial", "visdial"):
        table, record = loss_report(*openvidial_grounding(models, task, split, batch_size or 64))
    else:
        raise InputError(f"{path} is for --task {task.name}. Give one for openvidial or visdial.")
    if as_json:
        options.print_json(record)
    else:
        options.print_tables([table], style)
