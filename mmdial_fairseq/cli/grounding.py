"""`mmdial grounding`."""

from typing import Annotated

from typer import Option

from mmdial_fairseq.cli import evaluation_options, model_options
from mmdial_fairseq.reports.tables import TableFormat


def main(
    data: model_options.DataArgument,
    path: Annotated[
        str, Option(help="A generator or a DualVD checkpoint, or an ensemble as a.pt:b.pt.")
    ],
    split: Annotated[str, Option(help="The split to score.")] = "valid",
    batch_size: Annotated[
        int | None, Option(min=1, help="Samples a batch.", show_default="64; 15 for DualVD")
    ] = None,
    feature_set: model_options.FeatureSetOption = None,
    precision: model_options.PrecisionOption = "auto",
    cpu: model_options.CpuOption = False,
    user_dir: model_options.UserDirOption = None,
    style: evaluation_options.FormatOption = TableFormat.terminal,
    as_json: evaluation_options.JsonOption = False,
) -> None:
    """Measure how much a model uses its images, by giving it those of other dialogs."""
    from mmdial_fairseq.checkpoint.loading import load_checkpoint
    from mmdial_fairseq.errors import InputError
    from mmdial_fairseq.evaluation.grounding_openvidial import openvidial_grounding
    from mmdial_fairseq.evaluation.grounding_visdial import visdial_grounding
    from mmdial_fairseq.reports.grounding import loss_report, mrr_report

    models, task = load_checkpoint(
        path, user_dir=user_dir, cpu=cpu, data=data, feature_set=feature_set, precision=precision
    )
    if task.name == "openvidial":
        table, record = loss_report(*openvidial_grounding(models, task, split, batch_size or 64))
    elif task.name == "visdial":
        table, record = mrr_report(*visdial_grounding(models, task, split, batch_size or 15))
    else:
        raise InputError(f"{path} is for --task {task.name}. Give one for openvidial or visdial.")
    if as_json:
        evaluation_options.print_json(record)
    else:
        evaluation_options.print_tables([table], style)
