"""Answering questions about an image: by ranking given answers, or by writing one."""

import math
from collections.abc import Sequence
from itertools import batched, chain
from typing import Any

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.hub.messages import Answer, Conversation, ImageLike, Question, Reply, are_texts
from mmdial_fairseq.hub.replies import Replier
from mmdial_fairseq.scoring.options import ranking_of


class Answerer(Replier):
    """A generator does both, and a DualVD only ranks."""

    captioned = True

    @property
    def writes(self) -> bool:
        return not self.task.ranks_only

    def answer(
        self,
        question: str,
        image: ImageLike = None,
        caption: str = "",
        history: Sequence[tuple[str, str]] = (),
        **settings: Any,
    ) -> Reply:
        """A written answer. `settings` are those of `reply_batch`."""
        return self.answer_batch([Question(question, (), image, caption, history)], **settings)[0]

    def answer_batch(self, questions: Sequence[Question], **settings: Any) -> list[Reply]:
        return self.reply_batch(list(map(_conversation, questions)), **settings)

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
        for question in questions:
            if not (are_texts(question.options) and len(question.options)):
                raise InputError(f"{question.text!r} needs a list of one or more options to rank.")
        ranked = []
        for batch in batched(questions, batch_size, strict=False):
            options = [question.options for question in batch]
            for hypotheses in self._scored(list(map(_conversation, batch)), options, lenpen=0):
                ranking = ranking_of(0, hypotheses)
                ranked.append(
                    [
                        Answer(hypotheses[n].text, n, math.exp(ranking.log_probabilities[n]))
                        for n in ranking.ranks.argsort().tolist()
                    ]
                )
        return ranked


def _conversation(question: Question) -> Conversation:
    if not are_texts([question.text, question.caption]):
        raise InputError(f"{question.text!r} and its caption must both be strings.")
    if not all(are_texts(pair) and len(pair) == 2 for pair in question.history):
        raise InputError(f"The history of {question.text!r} must list (question, answer) pairs.")
    return Conversation(
        [question.caption, *chain(*question.history), question.text], question.image
    )
