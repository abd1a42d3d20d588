"""The second and third terms of Eq. 10 and 11."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import batched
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

_AT_ONCE = 512  # candidates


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

    def score(self, candidates: Candidates) -> list[float]:
        """Replies of like length go together, so that equal ones meet and little is padded."""
        replies = candidates.reply_ids(self.tokenizer)
        order = sorted(range(len(replies)), key=lambda place: (len(replies[place]), replies[place]))
        scores = torch.zeros(len(replies))
        for places in map(list, batched(self.scored(candidates, order), _AT_ONCE, strict=False)):
            owners = [candidates.owners[place] for place in places]
            tokens = self.padded([replies[place] for place in places])
            scores[places] = self.score_some(candidates, tokens, owners).float().cpu()
        return scores.tolist()

    def scored(self, candidates: Candidates, places: list[int]) -> list[int]:
        """The other candidates get 0."""
        return places

    @abstractmethod
    def score_some(self, candidates: Candidates, replies: Tensor, owners: list[int]) -> Tensor: ...

    def padded(self, sentences: Sequence[Ids]) -> Tensor:
        longest = max(map(len, sentences))
        rows = [[*ids, *[self.tokenizer.pad] * (longest - len(ids))] for ids in sentences]
        return torch.tensor(rows, device=device_of(self.model))


class BackwardScorer(_CheckpointScorer):
    """The mean log-probability of the previous turn's tokens; 0 where there is no such turn."""

    flag, kind, kind_name = "--backward-model", BackwardText, "backward_text"

    def scored(self, candidates: Candidates, places: list[int]) -> list[int]:
        return [place for place in places if candidates.contexts[candidates.owners[place]]]

    def score_some(self, candidates: Candidates, replies: Tensor, owners: list[int]) -> Tensor:
        backbone, keys = self.model.backbone, candidates.turns.speakers
        last = {owner: candidates.contexts[owner][-1] for owner in owners}
        ids = {owner: candidates.turn_ids(last[owner], self.tokenizer) for owner in last}
        previous = self.padded([ids[owner] for owner in owners])
        speakers = replies.new_zeros(len(owners), 2)
        if keys is not None and backbone.encoder.speakers:
            speakers = replies.new_tensor(
                keys[[[last[n], candidates.positions[n]] for n in owners]]
            )
        sources, which = torch.cat([speakers, replies], 1).unique(dim=0, return_inverse=True)
        encoded = backbone.encode(src_tokens=sources[:, 2:], speakers=sources[:, :2]).select(which)
        return backbone.log_probs(encoded, previous).sum(1) / (previous != backbone.pad).sum(1)


class VisualScorer(_CheckpointScorer):
    """log q(image, reply), from a discriminator."""

    flag, kind, kind_name = "--discriminator", Discriminator, "discriminator"

    def score_some(self, candidates: Candidates, replies: Tensor, owners: list[int]) -> Tensor:
        replies, which = replies.unique(dim=0, return_inverse=True)
        images = on_device_of(self.model, candidates.images[self.model])
        return self.model(replies, images, replies.new_tensor(owners)[:, None], which)[:, 0]
