"""`mmdial export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mmdial_fairseq.cli import options


def main(
    folder: Annotated[Path, Argument(file_okay=False, help="The folder to create.")],
    path: Annotated[str, Option(help="A generator or a DualVD; a.pt:b.pt for several.")],
    backward_model: options.BackwardOption = None,
    discriminator: options.DiscriminatorOption = None,
    dualvd: options.DualVDOption = None,
    mi_terms: options.TermsOption = None,
    mi_weights: options.WeightsOption = None,
    reply_as: options.ReplyAsOption = None,
    beam: options.BeamOption = None,
    beam_stop: Annotated[str | None, Option(help="best or first.", show_default="best")] = None,
    lenpen: Annotated[float | None, Option(help="Above 1, longer replies win.")] = None,
    min_len: Annotated[int | None, Option(min=0, help="The fewest tokens of a reply.")] = None,
    max_len_b: Annotated[int | None, Option(min=1, help="The most.", show_default="200")] = None,
    sampling: options.SamplingOption = None,
    sampling_topk: options.TopKOption = None,
    sampling_topp: options.TopPOption = None,
    temperature: options.TemperatureOption = None,
    diverse_beam_groups: Annotated[int | None, Option(min=1, help="For diverse beams.")] = None,
    no_repeat_ngram_size: options.NgramOption = None,
    data: Annotated[
        Path | None, Option(help="DATA, for the term frequency.", show_default="the checkpoint's")
    ] = None,
    relation_encoder: options.RelationEncoderOption = None,
    user_dir: options.UserDirOption = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier export.")] = False,
) -> None:
    """Write a model with its scorers and settings as one folder, for chat and fine-tuning."""
    arguments = dict(locals())
    from rich.filesize import decimal

    from mmdial_fairseq.console import console
    from mmdial_fairseq.hub.exporting import export

    size = sum(file.stat().st_size for file in export(**arguments))
    console.print(f"Wrote {folder} ({decimal(size)}). Next: mmdial chat {folder}")
