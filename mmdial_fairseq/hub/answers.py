"""Ranking answers about an image, with DualVD."""

import math
from collections.abc import Sequence
from typing import Any

from mmdial_fairseq.generation import questions as in_memory
from mmdial_fairseq.hub.eyes import Eyes
from mmdial_fairseq.hub.messages import Answer, ImageLike, Question


class Answerer:
    def __init__(self, models: Sequence[Any], task: Any, eyes: Eyes) -> None:
        self.models, self.task, self._eyes = models, task, eyes

    def rank(
        self,
        question: str,
        options: Sequence[str],
        image: ImageLike = None,
        caption: str = "",
        history: Sequence[tuple[str, str]] = (),
    ) -> list[Answer]:
        """The options, the best first."""
        return self.rank_batch([Question(question, options, image, caption, history)])[0]

    def rank_batch(self, questions: Sequence[Question], batch_size: int = 64) -> list[list[Answer]]:
        return [
            answers
            for start in range(0, len(questions), batch_size)
            for answers in self._rank(questions[start : start + batch_size])
        ]

    def _rank(self, questions: Sequence[Question]) -> list[list[Answer]]:
        scenes = self._eyes.look([question.image for question in questions], self.models)
        seen = [
            in_memory.Question(
                q.text, q.options, q.caption, q.history, scene.pop("captions", ()), **scene
            )
            for q, scene in zip(questions, scenes, strict=True)
        ]
        rankings = in_memory.rank_questions(self.models, self.task, seen, len(seen))
        return [
            [
                Answer(question.options[index], index, math.exp(ranking.log_probabilities[index]))
                for index in ranking.ranks.argsort().tolist()
            ]
            for question, ranking in zip(questions, rankings, strict=True)
        ]
