"""Eq. 9 and 13: a reply should fit its own image and not others."""

from typing import Any

import torch
from fairseq.criterions import register_criterion
from fairseq.dataclass import FairseqDataclass
from torch import Tensor

from mmdial_fairseq.criterions.base import SummedCriterion
from mmdial_fairseq.data.openvidial.pairs import PairBatch


@register_criterion("negative_sampling", dataclass=FairseqDataclass)
class NegativeSampling(SummedCriterion):
    """-log q(own) - sum log(1 - q(other)). The paper's +log q(other) has no lower bound."""

    def forward(
        self, model: Any, sample: PairBatch, reduce: bool = True
    ) -> tuple[Tensor, int, dict[str, Any]]:
        log_q = model(**sample["net_input"])  # (B, 1 + K)
        own, others = log_q[:, :1], log_q[:, 1:]
        log_not_q = torch.log(-torch.expm1(others.clamp(max=-1e-30)))
        real = sample["real"]
        loss = -(torch.cat([own, log_not_q], 1) * real).sum()  # Eq. 9, 13
        wins = (own > others) + 0.5 * (own == others)
        size = int(real[:, 0].sum())
        log = {
            "loss": loss.detach(),
            "ntokens": sample["ntokens"],
            "nsentences": sample["nsentences"],
            "sample_size": size,
            **self.tally("accuracy", (wins * real[:, 1:]).sum(), real[:, 1:].sum()),
        }
        return loss, size, log
