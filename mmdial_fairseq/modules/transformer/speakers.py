"""Vectors for who said each turn of a context, and for who replies."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mmdial_fairseq.modules.transformer.embeddings import Embedding

_ROLES = 8  # speakers that a context tells apart; any more share the last role
_HIDDEN = 0.1  # in training, the share of samples without names, and again without speakers


class Speakers(nn.Module):
    """A speaker has a role, which needs no name to be known, and a common name has a vector too.

    The replier has role 0, and the others are numbered as they appear, going back from the reply.
    Everything starts at zero, so that a model that is fine-tuned starts as it was.
    """

    known: Tensor  # the keys of the names that have vectors

    def __init__(self, known: Sequence[int], width: int) -> None:
        super().__init__()
        self.register_buffer("known", torch.tensor([0, *known]))
        self.roles = Embedding(_ROLES, width)
        self.speaking = Embedding(len(self.known), width)
        self.replying = Embedding(len(self.known), width)
        for weight in self.parameters():
            nn.init.zeros_(weight)
        self.register_load_state_dict_pre_hook(_take_by_name)

    def forward(self, keys: Tensor) -> Tensor:
        """(B, 1 + J) -> (B, 1 + J, D): the replier, then each turn back. A key of 0 is no one."""
        names = (keys[..., None] == self.known).byte().argmax(2)
        if self.training:
            draws = torch.rand(len(keys), 1, device=keys.device)
            keys, names = keys * (draws > _HIDDEN), names * (draws > 2 * _HIDDEN)
        first = (keys[:, :, None] == keys[:, None]).byte().argmax(2)
        appears = first == torch.arange(keys.size(1), device=keys.device)
        roles = (appears.cumsum(1) - 1).gather(1, first).clamp(max=_ROLES - 1)
        named = torch.cat([self.replying(names[:, :1]), self.speaking(names[:, 1:])], 1)
        return self.roles(roles) * (keys != 0)[..., None] + named * (names != 0)[..., None]


def _take_by_name(module: Speakers, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Fine-tuning keeps the vectors of the names that both corpora have, if the first had any."""
    for name, tensor in module.state_dict(prefix=prefix).items():
        state.setdefault(name, tensor)
    same = module.known.cpu()[:, None] == state[f"{prefix}known"].cpu()
    for name in (f"{prefix}speaking.weight", f"{prefix}replying.weight"):
        state[name] = state[name].cpu()[same.byte().argmax(1)] * same.any(1, keepdim=True)
    state[f"{prefix}known"] = module.known
