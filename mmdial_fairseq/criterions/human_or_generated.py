"""The adversarial judge's loss."""

from typing import Any

from fairseq.criterions import register_criterion
from fairseq.dataclass import FairseqDataclass
from torch import Tensor
from torch.nn import functional as F

from mmdial_fairseq.criterions.base import SummedCriterion
from mmdial_fairseq.data.openvidial.judged import JudgedBatch


@register_criterion("human_or_generated", dataclass=FairseqDataclass)
class HumanOrGenerated(SummedCriterion):
    def forward(
        self, model: Any, sample: JudgedBatch, reduce: bool = True
    ) -> tuple[Tensor, int, dict[str, Any]]:
        log_odds, human = model(**sample["net_input"]), sample["human"]
        loss = F.binary_cross_entropy_with_logits(log_odds, human.float(), reduction="sum")
        log = {
            "loss": loss.detach(),
            "sample_size": len(human),
            "ntokens": sample["ntokens"],
            "nsentences": len(human),
            **self.tally("accuracy", ((log_odds > 0) == human).sum(), len(human)),
        }
        return loss, len(human), log
