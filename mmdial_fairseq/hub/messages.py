"""What goes into the API, and what comes out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from mmdial_fairseq.data.images import Picture
from mmdial_fairseq.scoring.hypothesis import Hypothesis

ImageLike = str | PathLike[str] | Picture | Mapping[str, Any] | None
"""A path, a file's bytes, a PIL image, None for no image, or inputs that are already computed:
any of features (D), objects (K, D), boxes (K, 4), relations (K, K, D) and captions (texts)."""


def are_texts(value: Any) -> bool:
    listed = isinstance(value, Sequence | np.ndarray) and not isinstance(value, str)
    return listed and all(isinstance(each, str) for each in value)


class Turn(NamedTuple):
    text: str
    image: ImageLike = None
    speaker: str | None = None


Turns = Sequence[str | tuple[str, ImageLike] | Turn]  # oldest first


class Conversation(NamedTuple):
    turns: Turns
    image: ImageLike = None  # what is seen as the reply is made
    speaker: str | None = None  # who replies


@dataclass(frozen=True)
class Reply:
    hypotheses: list[Hypothesis]  # the best first

    @property
    def text(self) -> str:
        return self.hypotheses[0].text


class Question(NamedTuple):
    text: str
    options: Sequence[str] = ()
    image: ImageLike = None
    caption: str = ""
    history: Sequence[tuple[str, str]] = ()  # earlier questions and answers, oldest first


@dataclass(frozen=True)
class Answer:
    text: str
    index: int  # its place among the options
    probability: float
