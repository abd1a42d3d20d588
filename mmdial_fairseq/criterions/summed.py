"""The base of our criterions, whose logs are sums."""

import math
from collections import defaultdict
from typing import Any

from fairseq.criterions import FairseqCriterion
from fairseq.logging import metrics


class SummedCriterion(FairseqCriterion):
    """Logs `loss` in bits for each of `sample_size`, and the mean of everything `tally` counted."""

    @staticmethod
    def tally(name: str, total: Any, count: Any) -> dict[str, Any]:
        """The entries of a batch's log from which the mean `name` is worked out."""
        return {name: total, f"{name}_count": count}

    @classmethod
    def reduce_metrics(cls, logging_outputs: list[dict[str, Any]]) -> None:
        totals: defaultdict[str, float] = defaultdict(float)
        for log in logging_outputs:
            for key, value in log.items():
                totals[key] += float(value)
        size = totals["sample_size"]
        metrics.log_scalar("loss", totals["loss"] / max(size, 1) / math.log(2), size, round=3)
        for name, total in totals.items():
            if count := totals.get(f"{name}_count"):
                metrics.log_scalar(name, total / count, count, round=5)

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True
