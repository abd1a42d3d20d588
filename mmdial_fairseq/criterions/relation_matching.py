"""The relation encoder's loss: a cross-entropy over the cosines of a region or pair with labels."""

from typing import Any

from torch import Tensor, nn

from mmdial_fairseq.criterions.base import SummedCriterion
from mmdial_fairseq.data.relation_dataset import SceneBatch

TEMPERATURE = 0.07


class RelationMatching(SummedCriterion):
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
            # As in predicate classification: labelled pairs only, and "unknown" is no answer.
            **self.tally(
                "predicate_accuracy",
                _hits(with_predicates[:, 1:], predicates[:, 1:]),
                (~predicates[:, 0]).sum(),
            ),
            **self.tally("pair_accuracy", _hits(with_predicates, predicates), len(predicates)),
            **self.tally("name_accuracy", _hits(with_names, names), len(names)),
        }
        return loss, size, log


def _matching_loss(cosines: Tensor, truth: Tensor) -> Tensor:
    log_probabilities = (cosines / TEMPERATURE).log_softmax(1)
    return -((log_probabilities * truth).sum(1) / truth.sum(1).clamp(min=1)).sum()


def _hits(cosines: Tensor, truth: Tensor) -> Tensor:
    return truth.gather(1, cosines.argmax(1, keepdim=True)).sum()
