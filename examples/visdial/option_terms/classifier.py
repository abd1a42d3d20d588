"""A classifier of which popular answer a question gets, and its term for MI.

DualVD encodes the question apart from the caption. Here a pretrained encoder reads them together,
and so can tell that "a surfer rides a wave" answers "are there waves?".

Train it with `--arch answer_classifier --criterion answer_class --pretrained ENCODER`. For the
term `classifier`, the variable CLASSIFIER names the checkpoint.
"""

import os
import re
from dataclasses import replace
from typing import Any

import torch
from fairseq.criterions import register_criterion
from fairseq.dataclass import FairseqDataclass
from fairseq.models import register_model
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from mmdial_fairseq.backbones.post_norm import load_encoder
from mmdial_fairseq.backbones.pretrained import ENCODERS
from mmdial_fairseq.checkpoint.loading import load_model
from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.criterions.base import SummedCriterion
from mmdial_fairseq.data.openvidial.examples import Episodes
from mmdial_fairseq.data.openvidial.replies import ReplyBatch, ReplyDataset
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.models.base import DialogModel
from mmdial_fairseq.models.transformer_config import EncoderConfig, build_encoder, longest_input
from mmdial_fairseq.runtime.precision import device_of
from mmdial_fairseq.scoring.scorer import Candidates, Scorer, register_scorer
from mmdial_fairseq.text.tokenizers import MAX_TURN_TOKENS

from .popular import POPULAR

TURNS = 3  # beside the caption: the last round, and the question
GAIN = 6.0  # the new layers learn that many times as fast as the pretrained ones


def first_word(answer: str) -> str:
    return re.split(r"[^\w']", answer.lower(), maxsplit=1)[0]


# The classes are the popular answers, then the others by their first word. "" is any other word.
WORDS = (
    "",
    *dict.fromkeys(map(first_word, POPULAR)),
    "it",
    "there",
    "the",
    "they",
    "a",
    "he",
    "she",
)


@register_model("answer_classifier", dataclass=EncoderConfig)
class AnswerClassifier(DialogModel):
    tasks = ("visdial",)
    criterions = ("answer_class",)
    families = ENCODERS

    def __init__(self, cfg: EncoderConfig, metadata: Metadata) -> None:
        super().__init__()
        self.encoder = build_encoder(cfg, metadata)
        self.encoder.words.requires_grad_(not metadata.pretrained)
        self.limit = longest_input(cfg.max_source_positions, metadata)
        # Classes with one first word share a vector, so "no, it isn't" also teaches "no".
        self.words = [*(WORDS.index(first_word(each)) for each in POPULAR), *range(len(WORDS))]
        self.output = nn.Linear(self.encoder.width, len(self.words) + len(WORDS))
        for weight in self.output.parameters():
            nn.init.zeros_(weight)
        tokenizer = metadata.tokenizer
        self.popular = {tuple(ids): n for n, ids in enumerate(tokenizer.to_ids(list(POPULAR)))}

    def load_pretrained(self, model: Any) -> None:
        load_encoder(self.encoder, model)

    def examples(self, episodes: Episodes) -> ReplyDataset:
        return replace(episodes, max_turns=TURNS).replies()

    def max_positions(self) -> tuple[int, int]:
        return self.limit, MAX_TURN_TOKENS

    def class_of(self, answer: list[int]) -> int:
        word = first_word(self.metadata.tokenizer.to_text(answer))
        other = len(POPULAR) + (WORDS.index(word) if word in WORDS else 0)
        return self.popular.get(tuple(answer), other)

    def forward(self, src_tokens: Tensor) -> Tensor:
        """Each class's log-probability, from the mean of the question's states."""
        encoded = self.encoder(src_tokens)
        asked = self.encoder.embed(src_tokens).turn[..., None] == 1
        states = encoded.packing.pad(encoded.states)[:, 1:]  # after [CLS]
        logits = GAIN * self.output((states * asked).sum(1) / asked.sum(1)).float()
        own, shared = logits.split([len(self.words), len(WORDS)], 1)
        return (own + shared[:, self.words]).log_softmax(1)


@register_criterion("answer_class", dataclass=FairseqDataclass)
class AnswerClass(SummedCriterion):
    def forward(
        self, model: AnswerClassifier, sample: ReplyBatch, reduce: bool = True
    ) -> tuple[Tensor, int, dict[str, Any]]:
        target, count = sample["target"], sample["nsentences"]
        classes = [model.class_of(row[row != self.padding_idx].tolist()) for row in target.cpu()]
        log_p = model(sample["net_input"]["src_tokens"])
        loss = F.nll_loss(log_p, target.new_tensor(classes), reduction="sum")
        sizes = {"sample_size": count, "nsentences": count, "ntokens": sample["ntokens"]}
        return loss, count, {"loss": loss.detach(), **sizes}


@register_scorer("classifier")
class Classifier(Scorer):
    """A popular answer's log-probability, and 0 for the others."""

    def __init__(self) -> None:
        path = os.environ.get("CLASSIFIER")
        self.model = path and load_model(path)
        if not isinstance(self.model, AnswerClassifier):
            raise InputError("For the term classifier, set CLASSIFIER to an answer_classifier.")
        self.models, self.tokenizer = [self.model], self.model.metadata.tokenizer

    def score(self, candidates: Candidates) -> list[float]:
        contexts = [
            torch.cat(
                [
                    torch.tensor(candidates.turn_ids(position, self.tokenizer))
                    for position in (caption, *turns[-TURNS:])
                ]
            )
            for caption, *turns in candidates.contexts
        ]
        tokens = pad_sequence(contexts, batch_first=True, padding_value=self.tokenizer.pad)
        log_p = self.model(tokens.to(device_of(self.model))).tolist()
        return [
            log_p[owner][POPULAR.index(reply)] if reply in POPULAR else 0
            for owner, reply in zip(candidates.owners, candidates.replies, strict=True)
        ]
