"""`mmdial chat`: a conversation with a checkpoint."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mmdial_fairseq.cli.options import CpuOption, PrecisionOption, UserDirOption
from mmdial_fairseq.console import console, notices, stdin_line
from mmdial_fairseq.errors import InputError


def main(
    checkpoint: Annotated[str, Argument(help="A generator or a DualVD; a.pt:b.pt for several.")],
    image: Annotated[Path | None, Option(help="The picture to start with.")] = None,
    backward_model: Annotated[
        Path | None, Option(help="A backward_text checkpoint to rerank with.")
    ] = None,
    discriminator: Annotated[
        str | None, Option(help="Discriminators to rerank with, as a.pt or a.pt:b.pt.")
    ] = None,
    mi_weights: Annotated[
        str | None, Option(help="Forward, backward and visual, as in 0.5,0.2,0.3.")
    ] = None,
    beam: Annotated[
        int | None, Option(min=1, help="Hypotheses searched.", show_default="5")
    ] = None,
    answers: Annotated[
        Path | None,
        Option(help="For DualVD, the answers to choose from: one a line, or VisDial dialogs."),
    ] = None,
    caption: Annotated[str, Option(help="For DualVD, the picture's caption.")] = "",
    relation_encoder: Annotated[
        Path | None, Option(help="Where `extract --relations`'s checkpoint is now, if it moved.")
    ] = None,
    detector: Annotated[
        str | None, Option(help="Where `extract --detector`'s file is now, if it moved.")
    ] = None,
    precision: PrecisionOption = "auto",
    cpu: CpuOption = False,
    user_dir: UserDirOption = None,
) -> None:
    """Talk with a model about pictures. Lines may also be piped in."""
    from mmdial_fairseq.hub import load
    from mmdial_fairseq.hub.chat import HELP, Chat, read_answers
    from mmdial_fairseq.runtime.cpu import keep_freed_memory

    keep_freed_memory()
    model = load(
        checkpoint,
        backward_model=backward_model,
        discriminator=discriminator,
        mi_weights=mi_weights,
        precision=precision,
        cpu=cpu,
        user_dir=user_dir,
        relation_encoder=relation_encoder,
        detector=detector,
        **({"beam": beam} if beam else {}),
    )
    if not hasattr(model, "rank" if answers else "reply"):
        raise InputError(
            f"{checkpoint} cannot chat this way. Give a generator without --answers, "
            "or a DualVD, which chooses among given answers, with --answers FILE."
        )
    chat = Chat(model, read_answers(answers) if answers else None, caption)
    chat.show(image)
    typing = sys.stdin.isatty()
    if typing:
        import readline  # noqa: F401  (gives `input` line editing and history)

        notices.print(HELP)
    while (line := _read("you> " if typing else "")) != "/quit":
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
