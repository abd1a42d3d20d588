"""Eq. 9 and 13: a reply should fit its own image and not others."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from fairseq import metrics
from fairseq.criterions import FairseqCriterion, register_criterion
from fairseq.dataclass import FairseqDataclass
from torch import Tensor

from mmdial_fairseq.data.openvidial.pairs import PairBatch


@dataclass
class NegativeSamplingConfig(FairseqDataclass):
    """No flags: --negatives is the task's, since the loader draws them."""


@register_criterion("negative_sampling", dataclass=NegativeSamplingConfig)
class NegativeSampling(FairseqCriterion):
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
            "wins": (wins * real[:, 1:]).sum(),
            "pairs": real[:, 1:].sum(),
            "ntokens": sample["ntokens"],
            "nsentences": sample["nsentences"],
            "sample_size": size,
        }
        return loss, size, log

    @staticmethod
    def reduce_metrics(logging_outputs: list[dict[str, Any]]) -> None:
        loss, size, wins, pairs = (
            float(sum(log.get(key, 0) for log in logging_outputs))
            for key in ("loss", "sample_size", "wins", "pairs")
        )
        metrics.log_scalar("loss", loss / max(size, 1) / math.log(2), size, round=3)
        metrics.log_scalar("accuracy", wins / max(pairs, 1), pairs, round=4)

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True
