"""What goes into the API, and what comes out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, NamedTuple

from mmdial_fairseq.vision.pictures import Picture

ImageLike = str | PathLike[str] | Picture | Mapping[str, Any] | None
"""A path, a file's bytes, a PIL image, None for no image, or inputs that are already computed:
any of features (D), objects (K, D), boxes (K, 4), relations (K, K, D) and captions (texts)."""


class Turn(NamedTuple):
    text: str
    image: ImageLike = None


class Conversation(NamedTuple):
    turns: Sequence[str | tuple[str, ImageLike]]  # oldest first
    image: ImageLike = None  # what is seen as the reply is made


@dataclass(frozen=True)
class Hypothesis:
    """Scores are mean natural log-probabilities per token, as in `--nbest-out`."""

    text: str
    score: float  # the weighted sum of the terms below
    forward: float
    backward: float | None
    visual: float | list[float] | None  # a list where there are several discriminators
    own: Mapping[str, float] = field(default_factory=dict)  # each of `mi_terms`, by name


@dataclass(frozen=True)
class Reply:
    hypotheses: list[Hypothesis]  # the best first

    @property
    def text(self) -> str:
        return self.hypotheses[0].text


class Question(NamedTuple):
    text: str
    options: Sequence[str]
    image: ImageLike = None
    caption: str = ""
    history: Sequence[tuple[str, str]] = ()  # earlier questions and answers, oldest first


@dataclass(frozen=True)
class Answer:
    text: str
    index: int  # its place among the options
    probability: float
