"""`--task adversarial`: tell human replies from generated ones. `mmdial adversarial` runs it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from fairseq.tasks import register_task
from omegaconf import MISSING, DictConfig

from mmdial_fairseq.data.openvidial.directory import load_turns
from mmdial_fairseq.data.openvidial.judged import JudgedDataset
from mmdial_fairseq.models.base import option
from mmdial_fairseq.reading import read_json
from mmdial_fairseq.tasks.openvidial import OpenViDialConfig, OpenViDialTask
from mmdial_fairseq.text.tokenizers import MAX_TURN_TOKENS


@dataclass
class AdversarialConfig(OpenViDialConfig):
    replies: str = option(MISSING, "the JSON file of subsets that `mmdial adversarial` writes")


@register_task("adversarial", dataclass=AdversarialConfig)
class AdversarialTask(OpenViDialTask):
    """A subset names a `split` of DATA, and has `positions`, `generated` and `human` texts."""

    name = "adversarial"

    def logged_metrics(self, run: DictConfig) -> list[str]:
        return ["loss", "accuracy"]

    def load_dataset(self, split: str, **_: Any) -> None:
        subset = read_json(Path(self.cfg.replies))[split]
        turns = load_turns(self.inputs.manifest, subset["split"])
        images = self.images(subset["split"], turns)
        episodes = self.episodes(turns, images, training=self.trains_on(split))
        contexts = episodes.replies(np.array(subset["positions"]))
        # Both kinds are tokenised afresh, so that their pieces cannot give them away.
        both = zip(*(self.tokenizer.to_ids(subset[k]) for k in ("generated", "human")), strict=True)
        replies = [[ids[-MAX_TURN_TOKENS:] for ids in pair] for pair in both]
        self.datasets[split] = JudgedDataset(contexts, replies)
