"""What a system replied, whichever kind of file it was read from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmdial_fairseq.errors import InputError


class Hypothesis(NamedTuple):
    text: str
    score: float
    terms: tuple[float | None, ...]  # forward, backward, then a visual term a discriminator


@dataclass
class Reply:
    id: int
    text: str
    reference: str
    episode: int
    context: list[str] | None = None  # oldest turn first
    hypotheses: Sequence[Hypothesis] = ()  # in the forward model's order

    @property
    def reranked(self) -> bool:
        """Whether MI chose another text than the forward model did."""
        return bool(self.hypotheses) and self.hypotheses[0].text != self.text


@dataclass
class Output:
    """A system's replies, in the order of their ids."""

    path: Path
    replies: list[Reply]
    pretokenized: bool = False
    split: str | None = None  # if the file says

    @property
    def episodes(self) -> np.ndarray:
        return np.array([reply.episode for reply in self.replies])

    def sample(self, size: int, seed: int) -> list[int]:
        """The places of up to `size` replies, in random order."""
        return np.random.default_rng(seed).permutation(len(self.replies))[:size].tolist()

    @property
    def units(self) -> str:
        """What the bootstrap resamples, in words."""
        episodes = len(set(self.episodes))
        return f"{episodes:,} {'episodes' if episodes < len(self.replies) else 'replies'}"


def term_names(terms: int) -> list[str]:
    """What each of `--mi-weights` weighs."""
    visual = ["visual"] if terms == 3 else [f"visual {n}" for n in range(1, terms - 1)]
    return ["forward", "backward", *visual]


def check_same_replies(outputs: Sequence[Output]) -> None:
    """Systems can be compared only on the same turns."""
    first, *others = outputs
    for other in others:
        unshared = {reply.id for reply in first.replies} ^ {reply.id for reply in other.replies}
        if unshared:
            raise InputError(
                f"{other.path} has {len(other.replies):,} replies and {first.path} has "
                f"{len(first.replies):,}; id {min(unshared)} is in only one of them. "
                "Give whole outputs for the same split."
            )
        for expected, reply in zip(first.replies, other.replies, strict=True):
            if reply.reference.split() != expected.reference.split():
                raise InputError(
                    f"{other.path}: the reference of id {reply.id} is {reply.reference!r}, but "
                    f"in {first.path} it is {expected.reference!r}. "
                    "Give outputs for the same split of the same data."
                )
