"""Reads VisDial's dialog files, v0.9 and v1.0: train, val, and test with its short dialogs."""

from array import array
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmdial_fairseq.data.ragged import Ragged, offsets_of
from mmdial_fairseq.data.visdial.dialogs import UNKNOWN, Dialogs, as_question, pack_texts
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.prepare.visdial.fields import (
    MAX_OPTIONS,
    MAX_ROUNDS,
    at_most,
    get,
    sentence,
    whole,
    within,
)
from mmdial_fairseq.reading import read_json


class Round(NamedTuple):
    question: int
    answer: int
    truth: int
    options: NDArray[np.int32]


def read_dialogs(path: Path) -> Dialogs:
    """Sentence ids are the file's answers as it numbers them, then its questions, then captions."""
    document = read_json(path, object_hook=_pack_options)
    with within(path):
        data = get(document, "data", dict)
        answers, questions = _sentences(data, "answers"), _sentences(data, "questions")
        image_ids, captions, lengths, rounds = [], [], [], []
        for number, dialog in enumerate(get(data, "dialogs", list)):
            with within(f"dialogs[{number}]"):
                image_ids.append(whole(get(dialog, "image_id"), '"image_id"'))
                captions.append(sentence(get(dialog, "caption"), "the caption"))
                own = _rounds(get(dialog, "dialog", list), len(questions), len(answers))
                lengths.append(len(own))
                rounds += own
        if not rounds:
            raise InputError('"dialogs" is empty. There is nothing to read.')
    asked, answered, truth, options = zip(*rounds, strict=True)
    return Dialogs(
        sentences=pack_texts([*answers, *map(as_question, questions), *captions]),
        image_ids=np.array(image_ids),
        captions=len(answers) + len(questions) + np.arange(len(captions)),
        dense_captions=Ragged.empty(len(captions)),
        first_rounds=offsets_of(lengths),
        questions=len(answers) + np.array(asked),
        answers=np.array(answered),
        options=Ragged.of(options),
        truth=np.array(truth),
        relevance=Ragged.empty(len(rounds), np.float32),
    )


def _pack_options(record: dict[str, Any]) -> dict[str, Any]:
    """Done while parsing: as Python ints, the train file's 123 million options would take 4 GB."""
    if isinstance(record.get("answer_options"), list):
        with suppress(TypeError, OverflowError):  # `_options` says what is wrong with these
            record["answer_options"] = np.asarray(array("i", record["answer_options"]))
    return record


def _sentences(data: dict[str, Any], key: str) -> list[str]:
    return [sentence(text, f"{key}[{number}]") for number, text in enumerate(get(data, key, list))]


def _rounds(records: list[Any], questions: int, answers: int) -> list[Round]:
    if not records:
        raise InputError("it has no rounds. Remove it.")
    at_most(len(records), MAX_ROUNDS, "rounds")
    rounds = []
    for number, record in enumerate(records, 1):
        with within(f"round {number}"):
            rounds.append(_round(record, questions, answers))
            if rounds[-1].answer == UNKNOWN and number < len(records):
                raise InputError('only the last round of a dialog may lack an "answer".')
    return rounds


def _round(record: Any, questions: int, answers: int) -> Round:
    question = whole(get(record, "question"), '"question", a place in "questions",', stop=questions)
    options = _options(record, answers)
    answer = truth = UNKNOWN
    if record.get("answer") is not None:
        answer = whole(record["answer"], '"answer", a place in "answers",', stop=answers)
    if len(options) and record.get("gt_index") is not None:
        truth = whole(record["gt_index"], '"gt_index"', stop=len(options))
        if answer not in (UNKNOWN, options[truth]):
            raise InputError(
                f'"answer" is {answer}, but the option at "gt_index" is {options[truth]}. '
                '"gt_index" counts from 0.'
            )
        answer = options[truth]
    elif len(options) and answer != UNKNOWN:
        if answer not in options:
            raise InputError(f'"answer" {answer} is not among "answer_options". Add it.')
        truth = int(np.argmax(options == answer))
    return Round(question, answer, truth, options)


def _options(record: dict[str, Any], answers: int) -> NDArray[np.int32]:
    options = record.get("answer_options")
    if not isinstance(options, np.ndarray):
        options = [] if options is None else get(record, "answer_options", list)
    at_most(len(options), MAX_OPTIONS, "options")
    if isinstance(options, np.ndarray) and options.view(np.uint32).max(initial=0) < answers:
        return options
    name = 'each of "answer_options", a place in "answers",'
    listed = options.tolist() if isinstance(options, np.ndarray) else options
    return np.array([whole(option, name, stop=answers) for option in listed], np.int32)
