"""The second and third terms of Eq. 10 and 11."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from mmdial_fairseq.checkpoint.loading import load_model
from mmdial_fairseq.data.dataset import on_device_of
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.models.base import DialogModel
from mmdial_fairseq.models.discriminators import Discriminator
from mmdial_fairseq.models.generators import BackwardText
from mmdial_fairseq.runtime.precision import device_of
from mmdial_fairseq.scoring.scorer import Candidates, Ids, Scorer


class _CheckpointScorer(Scorer):
    flag: ClassVar[str]
    kind: ClassVar[type[DialogModel]]
    kind_name: ClassVar[str]

    def __init__(self, path: str) -> None:
        self.model: Any = load_model(path)
        if not isinstance(self.model, self.kind):
            raise InputError(
                f"{self.flag} {path}: this is a {self.model.arch} checkpoint, "
                f"not a {self.kind_name} one."
            )
        self.models, self.tokenizer = [self.model], self.model.metadata.tokenizer

    def padded(self, sentences: Sequence[Ids]) -> Tensor:
        longest = max(map(len, sentences))
        rows = [[*ids, *[self.tokenizer.pad] * (longest - len(ids))] for ids in sentences]
        return torch.tensor(rows, device=device_of(self.model))

    def distinct(self, replies: Sequence[Ids]) -> tuple[Tensor, Tensor]:
        """Each reply once, since they repeat a great deal, and where each of the given ones is."""
        return self.padded(replies).unique(dim=0, return_inverse=True)


class BackwardScorer(_CheckpointScorer):
    """The mean log-probability of the previous turn's tokens; 0 where there is no such turn."""

    flag, kind, kind_name = "--backward-model", BackwardText, "backward_text"

    def score(self, candidates: Candidates) -> list[float]:
        candidates, backbone = candidates.tokenized_by(self.tokenizer), self.model.backbone
        contexts = [candidates.contexts[owner] for owner in candidates.owners]
        scores = torch.zeros(len(contexts))
        if asked := [place for place, turns in enumerate(contexts) if turns]:
            replies, which = self.distinct([candidates.replies[place] for place in asked])
            previous = self.padded([contexts[place][-1] for place in asked])
            encoded = backbone.encode(src_tokens=replies).select(which)
            totals = backbone.log_probs(encoded, previous).sum(1)
            scores[asked] = (totals / (previous != backbone.pad).sum(1)).cpu()
        return scores.tolist()


class VisualScorer(_CheckpointScorer):
    """log q(image, reply), from a discriminator."""

    flag, kind, kind_name = "--discriminator", Discriminator, "discriminator"

    def score(self, candidates: Candidates) -> list[float]:
        replies, which = self.distinct(candidates.tokenized_by(self.tokenizer).replies)
        images = on_device_of(self.model, candidates.images[self.model])
        owners = replies.new_tensor(candidates.owners)
        return self.model(replies, images, owners[:, None], which)[:, 0].tolist()
