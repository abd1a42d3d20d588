"""`mmdial chat`: a conversation with a checkpoint."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mmdial_fairseq.cli import options
from mmdial_fairseq.console import console, notices
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.text.terminal import stdin_line


def main(
    checkpoint: Annotated[
        str, Argument(help="An exported folder, a generator or a DualVD; a.pt:b.pt for several.")
    ],
    image: Annotated[Path | None, Option(help="The picture to start with.")] = None,
    speaker: Annotated[str, Option(help="Who you speak as.")] = "you",
    reply_as: options.ReplyAsOption = None,
    backward_model: options.BackwardOption = None,
    discriminator: options.DiscriminatorOption = None,
    dualvd: options.DualVDOption = None,
    mi_terms: options.TermsOption = None,
    mi_weights: options.WeightsOption = None,
    beam: options.BeamOption = None,
    sampling: options.SamplingOption = None,
    sampling_topk: options.TopKOption = None,
    sampling_topp: options.TopPOption = None,
    temperature: options.TemperatureOption = None,
    no_repeat_ngram_size: options.NgramOption = None,
    seed: Annotated[int | None, Option(help="Makes sampled replies repeatable.")] = None,
    answers: Annotated[
        Path | None,
        Option(help="For VisDial, answers to choose from: one a line, or VisDial dialogs."),
    ] = None,
    caption: Annotated[str, Option(help="For VisDial, the picture's caption.")] = "",
    relation_encoder: options.RelationEncoderOption = None,
    detector: Annotated[
        str | None, Option(help="Where `extract --detector`'s file is now, if it moved.")
    ] = None,
    precision: options.PrecisionOption = "auto",
    cpu: options.CpuOption = False,
    user_dir: options.UserDirOption = None,
) -> None:
    """Talk with a model about pictures. Lines may also be piped in."""
    flags = {
        k: v for k, v in locals().items() if k not in ("image", "speaker", "answers", "caption")
    }
    from mmdial_fairseq.hub import load
    from mmdial_fairseq.hub.chat import HELP, Chat, read_answers
    from mmdial_fairseq.runtime.cpu import keep_freed_memory

    keep_freed_memory()
    model = load(**flags)
    if not (hasattr(model, "rank") if answers else getattr(model, "writes", False)):
        raise InputError(
            f"{checkpoint} cannot chat this way. Only a model for VisDial takes --answers FILE, "
            "and a DualVD, which chooses among given answers, needs it."
        )
    chat = Chat(model, read_answers(answers) if answers else None, caption, speaker=speaker)
    chat.replier = reply_as or getattr(model.task, "replier", None) or chat.replier
    if reply_as and (remark := chat.remark()):
        notices.print(remark)
    chat.show(image)
    typing = sys.stdin.isatty()
    if typing:
        import readline  # noqa: F401  (gives `input` line editing and history)

        notices.print(HELP)
    while (line := _read(f"{chat.speaker}> " if typing else "")) != "/quit":
        try:
            if line and (response := chat.hear(line)):
                console.print(response)
        except InputError as error:
            if not typing:  # a script would go on with the wrong picture
                raise
            notices.print(f"error: {error}")


def _read(prompt: str) -> str:
    try:
        return stdin_line(input(prompt)).strip()
    except EOFError, KeyboardInterrupt:
        return "/quit"
