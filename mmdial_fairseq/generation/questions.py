"""Ranks answers to questions that are in memory, with no prepared directory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mmdial_fairseq.data.features import MAX_REGIONS, require_float16_range
from mmdial_fairseq.data.visdial.corpus import Corpus
from mmdial_fairseq.data.visdial.dialogs import (
    UNKNOWN,
    Dialogs,
    as_question,
    distinct_captions,
    pack_texts,
)
from mmdial_fairseq.data.visdial.ragged import Ragged, offsets_of
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.generation.ranking import Ranking


@dataclass(frozen=True)
class Question:
    """A question about an image. Of the image, give what the model's `needs` name."""

    text: str
    options: Sequence[str]
    caption: str = ""
    history: Sequence[tuple[str, str]] = ()  # the earlier questions and answers, oldest first
    dense_captions: Sequence[str] = ()  # the best first
    objects: ArrayLike | None = None  # (regions, width)
    boxes: ArrayLike | None = None  # (regions, 4) as x1 y1 x2 y2
    relations: ArrayLike | None = None  # (regions, regions, width), subject first


def rank_questions(
    models: Sequence[Any], task: Any, questions: Sequence[Question], batch_size: int = 15
) -> list[Ranking]:
    """A ranking for each question, from the models and task that `load_checkpoint` returns."""
    if not questions:
        return []
    widths = {name: width for model in models for name, width in model.card.widths.items()}
    corpus = Corpus.encode(_dialogs(questions), models[0].card.vocabulary)
    regions = [_regions(question, widths) for question in questions]
    dataset = task.dataset_of(corpus, lambda dialogs: [regions[dialog] for dialog in dialogs])
    return list(task.ranker(models, dataset).over(dataset, batch_size))


def _dialogs(questions: Sequence[Question]) -> Dialogs:
    ids: dict[str, int] = {}

    def sentences(texts: Sequence[str]) -> list[int]:
        return [ids.setdefault(text, len(ids)) for text in texts]

    asked, answered, options = [], [], []
    for question in questions:
        _check_texts(question)
        asked += sentences(
            [as_question(text) for text, _ in (*question.history, (question.text, ""))]
        )
        answered += [*sentences([answer for _, answer in question.history]), UNKNOWN]
        options += [*[[]] * len(question.history), sentences(question.options)]
    captions = sentences([question.caption for question in questions])
    dense = [sentences(distinct_captions(question.dense_captions)) for question in questions]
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


def _check_texts(question: Question) -> None:
    if not _are_texts([question.text, question.caption]):
        raise InputError(f"{question.text!r} and its caption must both be strings.")
    if not (_are_texts(question.options) and len(question.options)):
        raise InputError(f"{question.text!r} needs a list of one or more options to rank.")
    if not all(_are_texts(pair) and len(pair) == 2 for pair in question.history):
        raise InputError(f"The history of {question.text!r} must list (question, answer) pairs.")
    if not _are_texts(question.dense_captions):
        raise InputError(f"The image's captions for {question.text!r} must be a list of strings.")


def _are_texts(value: object) -> bool:
    listed = isinstance(value, Sequence | np.ndarray) and not isinstance(value, str)
    return listed and all(isinstance(each, str) for each in value)  # type: ignore[attr-defined]


def _regions(question: Question, widths: dict[str, int]) -> dict[str, NDArray]:
    regions = {}
    for name, width in widths.items():
        if getattr(question, name) is None:
            raise InputError(
                f"This model needs the image's {name}, and {question.text!r} has none."
            )
        regions[name] = values = np.asarray(getattr(question, name), np.float32)
        count = next(iter(regions.values())).shape[:1]
        expected = (*count * (2 if name == "relations" else 1), width)
        if values.shape != expected or not count or count[0] > MAX_REGIONS:
            raise InputError(
                f"The image's {name} have shape {values.shape}. The model takes {expected}, "
                f"for at most {MAX_REGIONS} regions."
            )
        require_float16_range(values, f"The image's {name}")
    return regions
