"""A term of MI: a number for each candidate text in its context."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mmdial_fairseq.data.openvidial.turns import Turns
from mmdial_fairseq.models.base import DialogModel
from mmdial_fairseq.text.tokenizers import MAX_TURN_TOKENS, Tokenizer

type Ids = Sequence[int]


@dataclass(frozen=True)
class Candidates:
    """A batch of candidates. Iterating gives each as text: (its context's turns, the reply)."""

    turns: Turns
    contexts: Sequence[Sequence[int]]  # the positions of each one's turns, oldest first
    positions: Sequence[int]  # for each context, that of the turn to be replied
    replies: Sequence[str]
    owners: Sequence[int]  # for each reply, the place of its context
    # For each model of a scorer: what it needs of the image that is seen at each of `positions`.
    images: Mapping[DialogModel, Any]
    generated: Sequence[Ids] | None = None  # the replies' ids, if a search chose them
    # The scores of the terms whose weights come before this scorer's, by name.
    terms: Mapping[str, Sequence[float]] = field(default_factory=dict)

    def __iter__(self) -> Iterator[tuple[list[str], str]]:
        contexts = self.context_texts()
        for owner, reply in zip(self.owners, self.replies, strict=True):
            yield contexts[owner], reply

    def context_texts(self) -> list[list[str]]:
        return [list(map(self.turns.text, positions)) for positions in self.contexts]

    def reply_ids(self, tokenizer: Tokenizer) -> Sequence[Ids]:
        if self.generated is not None and self._shares(tokenizer):
            return self.generated
        distinct = list(set(self.replies))
        ids = dict(zip(distinct, tokenizer.to_ids(distinct), strict=True))
        return [ids[reply][-MAX_TURN_TOKENS:] for reply in self.replies]

    def turn_ids(self, position: int, tokenizer: Tokenizer) -> Ids:
        if self._shares(tokenizer):
            return self.turns[position].tolist()
        return tokenizer.to_ids([self.turns.text(position)])[0]

    def _shares(self, tokenizer: Tokenizer) -> bool:
        return tokenizer.vocabulary.checksum == self.turns.tokenizer.vocabulary.checksum


class Scorer(ABC):
    models: Sequence[DialogModel] = ()  # these get the generator's device, precision and images

    @abstractmethod
    def score(self, candidates: Candidates) -> Sequence[float]:
        """A finite number for each candidate. Higher is better."""


@dataclass(frozen=True)
class FunctionScorer(Scorer):
    """A function of a context's turns and a reply."""

    function: Callable[[list[str], str], float]

    def score(self, candidates: Candidates) -> list[float]:
        return [self.function(turns, reply) for turns, reply in candidates]


SCORERS: dict[str, Callable[[], Scorer]] = {}


def register_scorer[S: type[Scorer]](name: str) -> Callable[[S], S]:
    """Let `--mi-terms` name a scorer, which is then made with no arguments."""

    def register(scorer: S) -> S:
        SCORERS[name] = scorer
        return scorer

    return register
