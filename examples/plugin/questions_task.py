"""A new task: OpenViDial, but only the turns that answer a question are learned and generated.

fairseq-train DATA --user-dir examples/plugin --task answer_questions --arch fine_visual ...
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from fairseq.tasks import register_task

from mmdial_fairseq.data.openvidial.directory import load_turns
from mmdial_fairseq.models.base import option
from mmdial_fairseq.tasks.openvidial import OpenViDialConfig, OpenViDialTask


@dataclass
class QuestionsConfig(OpenViDialConfig):
    question_mark: str = option("?", "what a question ends in")


@register_task("answer_questions", dataclass=QuestionsConfig)
class QuestionsTask(OpenViDialTask):
    def load_dataset(self, split: str, **_: Any) -> None:
        turns = load_turns(self.inputs.manifest, split)
        episodes = self.episodes(turns, self.images(split, turns), training=self.trains_on(split))
        replies = episodes.replies().positions
        asked = [turns.text(reply - 1).endswith(self.cfg.question_mark) for reply in replies]
        self.datasets[split] = episodes.replies(replies[np.array(asked)])
