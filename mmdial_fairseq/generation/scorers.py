"""Seeing that each checkpoint of a generation is of the right kind for its flag."""

from collections.abc import Sequence
from typing import TypeVar

from fairseq import checkpoint_utils

from mmdial_fairseq.compat import peek_checkpoint
from mmdial_fairseq.data.card import Card
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.models.base import DialogModel
from mmdial_fairseq.models.generators import BackwardText, Generator

M = TypeVar("M", bound=DialogModel)


def require_generators(models: Sequence[DialogModel]) -> None:
    """Refuse models in --path that cannot search, or cannot search together."""
    for model in models:
        if not isinstance(model, Generator):
            raise InputError(
                f"A {model.arch} cannot generate. Give --path a generator, and give this "
                "checkpoint to --discriminator."
            )
    if len({isinstance(model, BackwardText) for model in models}) > 1:
        raise InputError("Give the backward_text checkpoint to --backward-model, not --path.")


def load_scorer(path: str, kind: type[M], flag: str, generator: Card) -> M:
    """The model in `path`, which `flag` named. It has its own task, and so its own sizes."""
    card = Card.from_state(peek_checkpoint(path).get("task_state"), path)
    (model,), _ = checkpoint_utils.load_model_ensemble([path])
    if not isinstance(model, kind):
        wanted = "backward_text" if flag == "--backward-model" else "discriminator"
        raise InputError(f"{flag} {path}: this is a {model.arch} checkpoint, not a {wanted} one.")
    card.require_vocabulary(generator.vocabulary, path, "the generator")
    return model
