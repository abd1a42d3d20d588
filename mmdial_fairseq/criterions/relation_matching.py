"""The relation encoder's loss: a cross-entropy over the cosines of a region or pair with labels."""

import math
from typing import Any

from fairseq.criterions import FairseqCriterion
from fairseq.logging import metrics
from torch import Tensor, nn

from mmdial_fairseq.data.relation_dataset import SceneBatch

TEMPERATURE = 0.07


class RelationMatching(FairseqCriterion):
    """Pulls each embedding towards its own labels', and pushes it from all the others."""

    def forward(
        self, model: nn.Module, sample: SceneBatch, reduce: bool = True
    ) -> tuple[Tensor, int, dict[str, Any]]:
        with_names, with_predicates = model(**sample["net_input"])
        names, predicates = sample["names"], sample["predicates"]
        loss = _matching_loss(with_names, names) + _matching_loss(with_predicates, predicates)
        size = len(names) + len(predicates)
        log = {
            "loss": loss.detach(),
            "sample_size": size,
            "ntokens": sample["ntokens"],
            "nsentences": sample["nsentences"],
            "name_hits": _hits(with_names, names),
            "name_count": len(names),
            # As in predicate classification: labelled pairs only, and "unknown" is no answer.
            "predicate_hits": _hits(with_predicates[:, 1:], predicates[:, 1:]),
            "predicate_count": (~predicates[:, 0]).sum(),
            "pair_hits": _hits(with_predicates, predicates),
            "pair_count": len(predicates),
        }
        return loss, size, log

    @classmethod
    def reduce_metrics(cls, logging_outputs: list[dict[str, Any]]) -> None:
        def total(key: str) -> float:
            return sum(float(log.get(key, 0)) for log in logging_outputs)

        size = total("sample_size")
        metrics.log_scalar("loss", total("loss") / size / math.log(2), size, round=3)
        for kind in ("predicate", "pair", "name"):
            if count := total(f"{kind}_count"):
                metrics.log_scalar(
                    f"{kind}_accuracy", total(f"{kind}_hits") / count, count, round=4
                )

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True


def _matching_loss(cosines: Tensor, truth: Tensor) -> Tensor:
    log_probabilities = (cosines / TEMPERATURE).log_softmax(1)
    return -((log_probabilities * truth).sum(1) / truth.sum(1).clamp(min=1)).sum()


def _hits(cosines: Tensor, truth: Tensor) -> Tensor:
    return truth.gather(1, cosines.argmax(1, keepdim=True)).sum()
