"""`mmdial rank`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from mmdial_fairseq.cli import options


def main(
    data: options.DataArgument,
    path: Annotated[str, Option(help="A checkpoint, or a.pt:b.pt to average their probabilities.")],
    out: Annotated[Path, Option(help="The JSON file to write.")],
    split: Annotated[str, Option(help="The split to rank.")] = "test",
    batch_size: Annotated[int, Option(min=1, help="Dialogs a batch.")] = 15,
    num_workers: Annotated[int, Option(min=0, help="Loader processes; a GPU needs a few.")] = 0,
    feature_set: options.FeatureSetOption = None,
    precision: options.PrecisionOption = "auto",
    cpu: options.CpuOption = False,
    user_dir: options.UserDirOption = None,
) -> None:
    """Rank every question's options, and write the VisDial challenge's submission file."""
    from mmdial_fairseq.console import console, track
    from mmdial_fairseq.data.manifest import Manifest
    from mmdial_fairseq.evaluation.submission import write_submission

    models, task = options.load_models(
        path,
        task="visdial",
        user_dir=user_dir,
        cpu=cpu,
        data=data,
        feature_set=feature_set,
        precision=precision,
    )
    task.load_dataset(split)
    dataset = task.dataset(split)
    rankings = task.ranker(models, dataset).over(dataset, batch_size, num_workers)
    write_submission(
        out,
        dataset.corpus.dialogs,
        track(rankings, "Ranking", len(dataset.rounds)),
        built_options="built_options" in Manifest.load(data).split(split).extra,
    )
    console.print(
        f"Ranked {len(dataset.rounds):,} questions of {len(dataset):,} dialogs into {out}"
    )
