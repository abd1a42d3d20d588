"""Terms for MI that follow the answerer, whose habits last through a VisDial dialog.

The typical values below are those of VisDial's answers.
"""

import math
import re
from abc import abstractmethod
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from mmdial_fairseq.scoring.scorer import Candidates, Scorer, register_scorer

from .popular import POPULAR

COMMON = {"a", "an", "and", "are", "at", "in", "is", "it", "of", "on", "the", "to", "with"}
MEN = {"he", "his", "him", "man", "men", "boy", "guy"}
WOMEN = {"she", "her", "woman", "women", "girl", "lady"}


class Exchange(NamedTuple):
    question: str
    answer: str


@lru_cache(2**16)
def words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"[\w']+", text.lower()))


def share(answer: str, among: Iterable[str]) -> float:
    """How many of its words are among those, over the root of their number."""
    return len(words(answer).intersection(among)) / math.sqrt(max(1, len(words(answer))))


class DialogTerm(Scorer):
    def score(self, candidates: Candidates) -> list[float]:
        dialogs = [
            (caption, list(map(Exchange, said[::2], said[1::2], strict=True)), question)
            for caption, *said, question in candidates.context_texts()
        ]
        return [
            self.value(*dialogs[owner][:2], Exchange(dialogs[owner][2], reply))
            for owner, reply in zip(candidates.owners, candidates.replies, strict=True)
        ]

    @abstractmethod
    def value(self, caption: str, earlier: list[Exchange], now: Exchange) -> float: ...


class Habit(DialogTerm):
    """A trait of the option, times how far the earlier answers had more of it than is typical."""

    typical: float

    @abstractmethod
    def trait(self, exchange: Exchange) -> float: ...

    def value(self, caption: str, earlier: list[Exchange], now: Exchange) -> float:
        excess = sum(self.trait(each) - self.typical for each in earlier)
        return self.trait(now) * excess / (len(earlier) + 1.5)  # one answer shows little


@register_scorer("verbosity")
class Verbosity(Habit):
    typical = 1.2

    def trait(self, exchange: Exchange) -> float:
        return math.log1p(len(exchange.answer.split()))


@register_scorer("echo")
class Echo(Habit):
    """Answering in the question's own words."""

    typical = 0.3

    def trait(self, exchange: Exchange) -> float:
        return share(exchange.answer, words(exchange.question))


@register_scorer("marks")
class Marks(Habit):
    """Writing "no, it isn't" rather than "no it is not"."""

    typical = 0.16

    def trait(self, exchange: Exchange) -> float:
        return ("," in exchange.answer) + ("'" in exchange.answer)


@register_scorer("reuse")
class Reuse(DialogTerm):
    """Words of earlier answers, beyond the question's."""

    def value(self, caption: str, earlier: list[Exchange], now: Exchange) -> float:
        said = set().union(*(words(each.answer) for each in earlier))
        return share(now.answer, said - words(now.question))


@register_scorer("caption")
class Caption(DialogTerm):
    """The letters in its words of the caption that the question did not give it.

    Long words are rare, and so less likely to be shared by chance.
    """

    def value(self, caption: str, earlier: list[Exchange], now: Exchange) -> float:
        return sum(map(len, words(now.answer) & words(caption) - words(now.question) - COMMON))


@register_scorer("repeat")
class Repeat(DialogTerm):
    """Whether it is a stock phrase, such as "nope", that this answerer has used before."""

    def value(self, caption: str, earlier: list[Exchange], now: Exchange) -> float:
        stock = now.answer in POPULAR and now.answer not in ("yes", "no")
        return stock and any(each.answer == now.answer for each in earlier)


@register_scorer("stranger")
class Stranger(DialogTerm):
    """Whether it speaks of a man, or of a woman, where the dialog has had none."""

    def value(self, caption: str, earlier: list[Exchange], now: Exchange) -> float:
        said = words(" ".join([caption, *chain(*earlier), now.question]))
        return any(words(now.answer) & kind and not said & kind for kind in (MEN, WOMEN))
