"""The scores that fairseq's commands print, in validation and in fairseq-generate's last line.

fairseq's own last line is a BLEU over subword pieces, whatever the task.
"""

import json
import logging
import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from fairseq import metrics
from fairseq.dataclass import FairseqDataclass
from fairseq.dataclass.configs import GenerationConfig
from fairseq.scoring import BaseScorer, register_scorer
from omegaconf import DictConfig

from mmdial_fairseq.data.openvidial.replies import ReplyBatch
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.metrics.bleu import BLEU_STATISTICS, bleu, bleu_statistics
from mmdial_fairseq.models.base import option
from mmdial_fairseq.text.tokenizers import Tokenizer

logger = logging.getLogger(__name__)

BLEU_ORDERS = {"bleu1": 1, "bleu2": 2, "bleu": 4}
_KEYS = [f"_bleu_{column}" for column in range(BLEU_STATISTICS)]


def choose_scoring(run: DictConfig | None, name: str, **flags: Any) -> None:
    """Set fairseq-generate's `--scoring`, unless it was given."""
    if run and "scoring" not in (run.task.given_flags or "").split(","):
        run.scoring = {"_name": name, **flags}


@dataclass
class WordBleuConfig(FairseqDataclass):
    pretokenized: bool = option(False, "the text is split into words already")


@register_scorer("word_bleu", dataclass=WordBleuConfig)
class WordBleu(BaseScorer):
    """BLEU as `mmdial score` has it."""

    def score(self, order: int = 4) -> float:
        references = [text.replace("<<unk>>", "<unk>") for text in self.ref]
        counts = bleu_statistics(self.pred, references, pretokenized=self.cfg.pretokenized)
        return bleu(counts.sum(0), order)

    def result_string(self) -> str:
        return f"BLEU4 = {self.score():.2f}"


@register_scorer("exact_match", dataclass=FairseqDataclass)
class ExactMatch(BaseScorer):
    def score(self) -> float:
        return 100 * float(np.mean([a == b for a, b in zip(self.pred, self.ref, strict=True)]))

    def result_string(self) -> str:
        return f"the true answer came first for {self.score():.2f}% of the questions"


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


def reduce_bits(logs: list[dict[str, Any]]) -> None:
    """Unlike a loss for each token, this compares models that have different vocabularies."""
    nats = sum(float(log.get("nll_loss", log.get("loss", 0))) for log in logs)
    if replies := int(sum(log.get("nsentences", 0) for log in logs)):
        metrics.log_scalar("bits_per_reply", nats / replies / math.log(2), replies, round=3)
