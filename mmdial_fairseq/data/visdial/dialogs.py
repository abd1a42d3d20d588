"""A split's dialogs as arrays of sentence ids. Rounds are numbered through the whole split."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mmdial_fairseq.data.ragged import Ragged, load_array

UNKNOWN = -1


@dataclass(frozen=True)
class Dialogs:
    sentences: Ragged  # by sentence id: its text, as UTF-8

    image_ids: NDArray[np.int64]  # by dialog
    captions: NDArray[np.int64]  # by dialog
    dense_captions: Ragged  # by dialog, the best first
    first_rounds: NDArray[np.int64]  # by dialog, and one past the end

    questions: NDArray[np.int64]  # by round
    answers: NDArray[np.int64]  # by round, or UNKNOWN
    options: Ragged  # by round; a round without any is only history
    truth: NDArray[np.int64]  # by round: the answer's place among the options, or UNKNOWN
    relevance: Ragged  # by round: one value an option, or none

    @classmethod
    def load(cls, directory: Path) -> Dialogs:
        parts = {
            part.name: Ragged.load(directory / part.name)
            if part.type is Ragged
            else load_array(directory / f"{part.name}.npy")
            for part in fields(cls)
        }
        return cls(**parts)  # type: ignore[arg-type]

    def save(self, directory: Path) -> None:
        for name, part in vars(self).items():
            if isinstance(part, Ragged):
                part.save(directory / name)
            else:
                np.save(directory / f"{name}.npy", part)

    def __len__(self) -> int:
        return len(self.image_ids)

    def text(self, sentence: int) -> str:
        return self.sentences[sentence].tobytes().decode()

    def texts(self) -> list[str]:
        return [self.text(sentence) for sentence in range(len(self.sentences))]

    def dense_texts(self, dialogs: NDArray) -> list[list[str]]:
        return [list(map(self.text, self.dense_captions[dialog])) for dialog in dialogs]

    def said(self) -> dict[str, NDArray]:
        """The sentences by kind, once for each time that they occur. Options were not said."""
        return {
            "captions": self.captions,
            "dense captions": self.dense_captions.values,
            "questions": self.questions,
            "answers": self.answers[self.answers != UNKNOWN],
        }

    def rounds(self, dialog: int) -> NDArray[np.int64]:
        return np.arange(self.first_rounds[dialog], self.first_rounds[dialog + 1])

    def asked(self) -> NDArray[np.int64]:
        """The rounds that have options to rank."""
        return np.flatnonzero(self.options.lengths())

    def dialog_of(self, rounds: NDArray) -> NDArray[np.int64]:
        return np.searchsorted(self.first_rounds, rounds, side="right") - 1

    def names(self, rounds: NDArray) -> list[tuple[int, int]]:
        """What VisDial's files call these rounds: (image_id, round_id), the second from 1."""
        dialogs = self.dialog_of(rounds)
        round_ids = rounds - self.first_rounds[dialogs] + 1
        return list(zip(self.image_ids[dialogs].tolist(), round_ids.tolist(), strict=True))


def pack_texts(texts: Sequence[str]) -> Ragged:
    return Ragged.of(
        [np.frombuffer(text.encode(errors="replace"), np.uint8) for text in texts], np.uint8
    )


def as_question(text: str) -> str:
    """VisDial stores questions without their mark, and people type them with it."""
    return text.rstrip("? ") + "?"


def distinct_captions(captions: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, captions))))
