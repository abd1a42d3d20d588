"""Cross-entropy over a question's options, and VisDial's metrics in validation."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from fairseq.criterions import FairseqCriterion, register_criterion
from fairseq.dataclass import FairseqDataclass
from fairseq.logging import metrics
from torch import Tensor, nn
from torch.nn import functional as F

from mmdial_fairseq.data.visdial.batch import Batch
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.metrics.ranking import HEADINGS, ranks_of, round_metrics
from mmdial_fairseq.models.base import option


@dataclass
class RankingConfig(FairseqDataclass):
    dense_weight: float = option(
        0.0, "from 0 to 1: the share of an annotated round's loss that goes to its dense relevance"
    )


@register_criterion("dualvd_ranking", dataclass=RankingConfig)
class RankingCriterion(FairseqCriterion):
    def __init__(self, task: Any, dense_weight: float) -> None:
        super().__init__(task)
        if not 0 <= dense_weight <= 1:
            raise InputError(f"--dense-weight {dense_weight}: give a share from 0 to 1.")
        self.dense_weight = dense_weight

    def forward(
        self, model: nn.Module, sample: Batch, reduce: bool = True
    ) -> tuple[Tensor, int, dict[str, Any]]:
        scores = model(sample["net_input"], sample["answers"], sample["options"])
        log_probabilities = scores.log_softmax(dim=-1).masked_fill(~sample["options"]["mask"], 0)
        loss = -(self._targets(sample, scores) * log_probabilities).sum()
        log = {
            "loss": loss.detach(),
            "ntokens": sample["ntokens"],
            "nsentences": sample["nsentences"],
            "sample_size": len(scores),
        }
        return loss, len(scores), log if model.training else log | _metric_sums(scores, sample)

    def _targets(self, sample: Batch, scores: Tensor) -> Tensor:
        """A distribution over each round's options."""
        truth = torch.zeros_like(scores).scatter_(1, sample["truth"].unsqueeze(1), 1)
        relevance = F.normalize(sample["relevance"].type_as(scores), p=1, dim=-1)
        return truth.lerp(relevance, self.dense_weight * relevance.sum(dim=-1, keepdim=True))

    @staticmethod
    def reduce_metrics(logging_outputs: list[dict[str, Any]]) -> None:
        def total(key: str) -> float:
            return float(sum(log.get(key, 0) for log in logging_outputs))

        rounds = total("sample_size")
        metrics.log_scalar("loss", total("loss") / rounds / math.log(2), rounds, round=3)
        for name in HEADINGS:
            if count := total(f"{name}_rounds"):
                metrics.log_scalar(name, total(name) / count, count, round=5)

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True


def _metric_sums(scores: Tensor, sample: Batch) -> dict[str, float]:
    ranks = ranks_of(scores.detach().cpu().numpy(), sample["tiebreaks"].cpu().numpy())
    sums = {}
    for name, values in round_metrics(
        ranks, sample["truth"].cpu().numpy(), sample["relevance"].cpu().numpy()
    ).items():
        sums[name], sums[f"{name}_rounds"] = (
            float(np.nansum(values)),
            float(np.isfinite(values).sum()),
        )
    return sums
