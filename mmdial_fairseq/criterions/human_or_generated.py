"""The adversarial judge's loss."""

import math
from dataclasses import dataclass
from typing import Any

from fairseq import metrics
from fairseq.criterions import FairseqCriterion, register_criterion
from fairseq.dataclass import FairseqDataclass
from torch import Tensor
from torch.nn import functional as F

from mmdial_fairseq.data.openvidial.judged import JudgedBatch


@dataclass
class HumanOrGeneratedConfig(FairseqDataclass):
    """No flags."""


@register_criterion("human_or_generated", dataclass=HumanOrGeneratedConfig)
class HumanOrGenerated(FairseqCriterion):
    def forward(
        self, model: Any, sample: JudgedBatch, reduce: bool = True
    ) -> tuple[Tensor, int, dict[str, Any]]:
        log_odds, human = model(**sample["net_input"]), sample["human"]
        loss = F.binary_cross_entropy_with_logits(log_odds, human.float(), reduction="sum")
        log = {"loss": loss.detach(), "correct": ((log_odds > 0) == human).sum()}
        return loss, len(human), {**log, "nsentences": len(human), "ntokens": sample["ntokens"]}

    @staticmethod
    def reduce_metrics(logging_outputs: list[dict[str, Any]]) -> None:
        totals = {
            key: float(sum(log[key] for log in logging_outputs)) for key in logging_outputs[0]
        }
        size = totals["nsentences"]
        metrics.log_scalar("loss", totals["loss"] / size / math.log(2), size, round=4)
        metrics.log_scalar("accuracy", totals["correct"] / size, size, round=4)

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True
