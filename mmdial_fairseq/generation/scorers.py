"""The checkpoints of a generation, each of the right kind for its flag."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from fairseq import checkpoint_utils, utils

from mmdial_fairseq.data.card import Card
from mmdial_fairseq.data.saved import Saved
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.generation.beam import Search
from mmdial_fairseq.generation.mutual_information import Reranker, parse_weights
from mmdial_fairseq.models.base import DialogModel
from mmdial_fairseq.models.discriminators import Discriminator
from mmdial_fairseq.models.generators import BackwardText, Generator

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scorers:
    """The models that rerank. Each has its own task, and so its own sizes."""

    backward: Generator | None = None
    discriminators: Sequence[Discriminator] = ()

    @classmethod
    def load(cls, backward: str | None, discriminators: str | None, generator: Card) -> Scorers:
        paths = utils.split_paths(discriminators) if discriminators else []
        return cls(
            _load(backward, BackwardText, "--backward-model", generator) if backward else None,
            [_load(path, Discriminator, "--discriminator", generator) for path in paths],
        )

    @property
    def models(self) -> list[DialogModel]:
        return [model for model in (self.backward, *self.discriminators) if model]

    def reranker(self, search: Search, mi_weights: str | None, nbest: int) -> Reranker:
        weights = parse_weights(
            mi_weights, backward=bool(self.backward), discriminators=len(self.discriminators)
        )
        logger.info(f"MI weights: {','.join(f'{weight:.3g}' for weight in weights)}")
        return Reranker(search, self.backward, self.discriminators, weights, nbest)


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


def _load[M: DialogModel](path: str, kind: type[M], flag: str, generator: Card) -> M:
    card = Saved.read(path).card
    (model,), _ = checkpoint_utils.load_model_ensemble([path])
    if not isinstance(model, kind):
        wanted = "backward_text" if flag == "--backward-model" else "discriminator"
        raise InputError(f"{flag} {path}: this is a {model.arch} checkpoint, not a {wanted} one.")
    card.require_vocabulary(generator.vocabulary, path, "the generator")
    return model
