"""`mmdial rank`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from mmdial_fairseq.cli import options


def main(
    data: options.DataArgument,
    path: Annotated[
        str, Option(help="A DualVD or a generator; a.pt:b.pt averages their probabilities.")
    ],
    out: Annotated[Path, Option(help="The JSON file to write.")],
    split: Annotated[str, Option(help="The split to rank.")] = "test",
    backward_model: options.BackwardOption = None,
    discriminator: options.DiscriminatorOption = None,
    dualvd: options.DualVDOption = None,
    mi_terms: options.TermsOption = None,
    mi_weights: options.WeightsOption = None,
    nbest_out: Annotated[
        Path | None, Option(help="Also write every option's terms here, for `mmdial tune`.")
    ] = None,
    batch_size: Annotated[int, Option(min=1, help="Dialogs a batch.")] = 15,
    num_workers: Annotated[int, Option(min=0, help="Loader processes; a GPU needs a few.")] = 0,
    feature_set: options.FeatureSetOption = None,
    precision: options.PrecisionOption = "auto",
    cpu: options.CpuOption = False,
    user_dir: options.UserDirOption = None,
) -> None:
    """Rank every question's options, and write the VisDial challenge's submission file."""
    from mmdial_fairseq.console import console, track
    from mmdial_fairseq.evaluation.submission import write_submission

    _, task = options.load_models(
        path,
        task="visdial",
        user_dir=user_dir,
        cpu=cpu,
        data=data,
        feature_set=feature_set,
        precision=precision,
        backward_model=backward_model,
        discriminator=discriminator,
        dualvd=dualvd,
        mi_terms=mi_terms,
        mi_weights=mi_weights,
        nbest_out=nbest_out,
    )
    dialogs, rankings = task.rank(split, batch_size, num_workers)
    asked = dialogs.asked()
    write_submission(
        out,
        dialogs,
        track(rankings, "Ranking", len(asked)),
        built_options="built_options" in task.inputs.manifest.split(split).extra,
    )
    count = len(set(dialogs.dialog_of(asked).tolist()))
    console.print(f"Ranked {len(asked):,} questions of {count:,} dialogs into {out}")
