"""`--tokenizer-from CHECKPOINT`, for both tasks."""

from pathlib import Path

from mmdial_fairseq.data.vocabulary import Vocabulary
from mmdial_fairseq.errors import InputError


def checkpoint_vocabulary(path: Path, task: str) -> Vocabulary:
    if not path.exists():
        raise InputError(f"{path} does not exist. --tokenizer-from takes DATA or a checkpoint.")
    from mmdial_fairseq.data.saved import Saved  # imports torch

    card = Saved.read(path).card
    if card.task != task:
        raise InputError(f"{path} is for --task {card.task}, not {task}.")
    return card.vocabulary
