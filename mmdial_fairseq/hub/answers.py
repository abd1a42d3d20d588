"""Ranking answers about an image, with DualVD."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmdial_fairseq.data.features import MAX_REGIONS, require_float16_range
from mmdial_fairseq.data.ragged import Ragged, offsets_of
from mmdial_fairseq.data.visdial.corpus import Corpus
from mmdial_fairseq.data.visdial.dataset import VisDialDataset
from mmdial_fairseq.data.visdial.dialogs import (
    UNKNOWN,
    Dialogs,
    as_question,
    distinct_captions,
    pack_texts,
)
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.hub.images import Extractors
from mmdial_fairseq.hub.messages import Answer, ImageLike, Question


class Answerer:
    def __init__(self, models: Sequence[Any], task: Any, extractors: Extractors) -> None:
        self.models, self.task, self._extractors = models, task, extractors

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
        scenes = self._extractors.extract([question.image for question in questions], self.models)
        widths = {name: w for model in self.models for name, w in model.metadata.widths.items()}
        corpus = Corpus.encode(_dialogs(questions, scenes), self.models[0].metadata.tokenizer)
        regions = [_regions(q, scene, widths) for q, scene in zip(questions, scenes, strict=True)]
        dataset = VisDialDataset(
            corpus,
            lambda dialogs: [regions[n] for n in dialogs],
            corpus.dialogs.asked(),
            *self.task.limits(),
        )
        rankings = self.task.ranker(self.models, dataset).over(dataset, len(questions))
        return [
            [
                Answer(question.options[index], index, math.exp(ranking.log_probabilities[index]))
                for index in ranking.ranks.argsort().tolist()
            ]
            for question, ranking in zip(questions, rankings, strict=True)
        ]


def _dialogs(questions: Sequence[Question], scenes: Sequence[dict[str, Any]]) -> Dialogs:
    ids: dict[str, int] = {}

    def sentences(texts: Sequence[str]) -> list[int]:
        return [ids.setdefault(text, len(ids)) for text in texts]

    asked, answered, options = [], [], []
    for question, scene in zip(questions, scenes, strict=True):
        _check_texts(question, scene.get("captions", ()))
        asked += sentences(
            [as_question(text) for text, _ in (*question.history, (question.text, ""))]
        )
        answered += [*sentences([answer for _, answer in question.history]), UNKNOWN]
        options += [*[[]] * len(question.history), sentences(question.options)]
    captions = sentences([question.caption for question in questions])
    dense = [sentences(distinct_captions(scene.get("captions", ()))) for scene in scenes]
    return Dialogs(
        sentences=pack_texts(list(ids)),
        image_ids=np.arange(len(questions)),
        captions=np.array(captions),
        dense_captions=Ragged.of(dense),
        first_rounds=offsets_of([len(question.history) + 1 for question in questions]),
        questions=np.array(asked),
        answers=np.array(answered),
        options=Ragged.of(options),
        truth=np.full(len(asked), UNKNOWN),
        relevance=Ragged.empty(len(asked), np.float32),
    )


def _check_texts(question: Question, captions: object) -> None:
    if not _are_texts([question.text, question.caption]):
        raise InputError(f"{question.text!r} and its caption must both be strings.")
    if not (_are_texts(question.options) and len(question.options)):
        raise InputError(f"{question.text!r} needs a list of one or more options to rank.")
    if not all(_are_texts(pair) and len(pair) == 2 for pair in question.history):
        raise InputError(f"The history of {question.text!r} must list (question, answer) pairs.")
    if not _are_texts(captions):
        raise InputError(f"The image's captions for {question.text!r} must be a list of strings.")


def _are_texts(value: object) -> bool:
    listed = isinstance(value, Sequence | np.ndarray) and not isinstance(value, str)
    return listed and all(isinstance(each, str) for each in value)  # type: ignore[attr-defined]


def _regions(
    question: Question, scene: dict[str, Any], widths: dict[str, int]
) -> dict[str, NDArray]:
    regions = {}
    for name, width in widths.items():
        if scene.get(name) is None:
            raise InputError(
                f"This model needs the image's {name}, and {question.text!r} has none."
            )
        regions[name] = values = np.asarray(scene[name], np.float32)
        count = next(iter(regions.values())).shape[:1]
        expected = (*count * (2 if name == "relations" else 1), width)
        if values.shape != expected or not count or count[0] > MAX_REGIONS:
            raise InputError(
                f"The image's {name} have shape {values.shape}. The model takes {expected}, "
                f"for at most {MAX_REGIONS} regions."
            )
        require_float16_range(values, f"The image's {name}")
    return regions
