"""The anti-language-model of Li et al. (2016): a negative weight penalises stock replies.

Give `--user-dir examples/plugin --mi-terms language_model --mi-weights 0.7,-0.3` to
fairseq-generate, `mmdial rank` or `mmdial chat`.

LANGUAGE_MODEL names another Hugging Face model.
"""

import os
from functools import cache

import torch

from mmdial_fairseq.scoring.scorer import Candidates, Scorer, register_scorer


@register_scorer("language_model")
class LanguageModel(Scorer):
    """The mean log-probability of a reply's tokens, with no context."""

    def __init__(self) -> None:
        from transformers import AutoModelForCausalLM, AutoTokenizer

        name = os.environ.get("LANGUAGE_MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct")
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        self.fluency = cache(self._fluency)  # replies repeat

    def score(self, candidates: Candidates) -> list[float]:
        return [self.fluency(reply) for _, reply in candidates]

    def _fluency(self, reply: str) -> float:
        ids = self.tokenizer(f"\n{reply}\n", return_tensors="pt").input_ids
        return -self.model(ids, labels=ids).loss.item()
