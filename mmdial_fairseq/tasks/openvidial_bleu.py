"""`--eval-bleu`: generating during validation, and logging BLEU over the whole split."""

import json
import logging
from functools import partial
from typing import Any

import numpy as np
from fairseq import metrics
from fairseq.dataclass.configs import GenerationConfig

from mmdial_fairseq.data.openvidial.replies import ReplyBatch
from mmdial_fairseq.data.openvidial.tokenizer import Tokenizer
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.metrics.bleu import BLEU_STATISTICS, bleu, bleu_statistics
from mmdial_fairseq.tasks.openvidial_config import OpenViDialConfig

logger = logging.getLogger(__name__)

BLEU_ORDERS = {"bleu1": 1, "bleu2": 2, "bleu": 4}
_KEYS = [f"_bleu_{column}" for column in range(BLEU_STATISTICS)]


def check_bleu_flags(cfg: OpenViDialConfig, best_metric: str, *, generator: bool) -> None:
    if cfg.eval_bleu and not generator:
        raise InputError("--eval-bleu needs a model that generates. Leave it out here.")
    if best_metric in BLEU_ORDERS and not cfg.eval_bleu:
        raise InputError(f"--best-checkpoint-metric {best_metric} needs --eval-bleu.")
    search_flags(cfg.eval_bleu_args)


def search_flags(text: str) -> GenerationConfig:
    try:
        return GenerationConfig(**json.loads(text))
    except (ValueError, TypeError) as error:
        raise InputError(
            f"--eval-bleu-args {text}: {error}. Give fairseq-generate's flags as JSON, "
            """as in '{"beam": 1, "max_len_b": 50}'."""
        ) from None


def bleu_log(
    sample: ReplyBatch, lists: list[list[Any]], tokenizer: Tokenizer, *, show: bool
) -> dict[str, int]:
    """A batch's n-gram counts, as scalars that fairseq can sum across devices."""
    hypotheses = [tokenizer.to_text(each[0]["tokens"].tolist()) for each in lists]
    references = [tokenizer.to_text(row) for row in sample["target"].tolist()]
    if show:
        logger.info(f"example hypothesis: {hypotheses[0]}")
        logger.info(f"example reference: {references[0]}")
    counts = bleu_statistics(hypotheses, references, pretokenized=tokenizer.vocabulary.pretokenized)
    return dict(zip(_KEYS, counts.sum(0).tolist(), strict=True))


def reduce_bleu(logs: list[dict[str, Any]]) -> None:
    if any(_KEYS[0] in log for log in logs):
        for key in _KEYS:
            metrics.log_scalar(key, int(sum(log.get(key, 0) for log in logs)))
        for name, order in BLEU_ORDERS.items():
            metrics.log_derived(name, partial(_from_meters, order))


def _from_meters(order: int, meters: Any) -> float:
    return round(bleu(np.array([meters[key].sum for key in _KEYS]), order), 2)
