"""The base of our criterions, whose logs are sums."""

import math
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
        def total(key: str) -> float:
            return sum(float(log.get(key, 0)) for log in logging_outputs)

        size = total("sample_size")
        metrics.log_scalar("loss", total("loss") / max(size, 1) / math.log(2), size, round=3)
        for name in dict.fromkeys(key for log in logging_outputs for key in log):
            if count := total(f"{name}_count"):
                metrics.log_scalar(name, total(name) / count, count, round=5)

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True
