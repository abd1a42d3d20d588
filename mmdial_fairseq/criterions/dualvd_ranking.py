"""Cross-entropy over a question's options, and VisDial's metrics in validation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from fairseq.criterions import register_criterion
from fairseq.dataclass import FairseqDataclass
from torch import Tensor, nn
from torch.nn import functional as F

from mmdial_fairseq.criterions.base import SummedCriterion
from mmdial_fairseq.data.visdial.batch import Batch
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.metrics.ranking import ranks_of, round_metrics
from mmdial_fairseq.models.base import option


@dataclass
class RankingConfig(FairseqDataclass):
    dense_weight: float = option(
        0.0, "from 0 to 1: the share of an annotated round's loss that goes to its dense relevance"
    )


@register_criterion("dualvd_ranking", dataclass=RankingConfig)
class RankingCriterion(SummedCriterion):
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
        return loss, len(scores), log if model.training else log | self._metrics(scores, sample)

    def _targets(self, sample: Batch, scores: Tensor) -> Tensor:
        """A distribution over each round's options."""
        truth = torch.zeros_like(scores).scatter_(1, sample["truth"].unsqueeze(1), 1)
        relevance = F.normalize(sample["relevance"].type_as(scores), p=1, dim=-1)
        return truth.lerp(relevance, self.dense_weight * relevance.sum(dim=-1, keepdim=True))

    def _metrics(self, scores: Tensor, sample: Batch) -> dict[str, float]:
        ranks = ranks_of(scores.detach().cpu().numpy(), sample["tiebreaks"].cpu().numpy())
        truth, relevance = sample["truth"].cpu().numpy(), sample["relevance"].cpu().numpy()
        log: dict[str, float] = {}
        for name, values in round_metrics(ranks, truth, relevance).items():
            log |= self.tally(name, float(np.nansum(values)), int(np.isfinite(values).sum()))
        return log
