"""A term of MI: a number for each candidate text in its context."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from mmdial_fairseq.models.base import DialogModel
from mmdial_fairseq.text.tokenizers import Tokenizer

type Ids = Sequence[int]


@dataclass(frozen=True)
class Candidates:
    """A batch of candidates. Iterating gives each as text: (its context's turns, the reply)."""

    tokenizer: Tokenizer  # whose ids these are
    contexts: Sequence[Sequence[Ids]]  # each one's turns, oldest first
    replies: Sequence[Ids]
    owners: Sequence[int]  # for each reply, the place of its context
    # For each model of a scorer: the inputs that it needs, of the image seen with each reply.
    images: Mapping[DialogModel, Mapping[str, Tensor]]

    def __iter__(self) -> Iterator[tuple[list[str], str]]:
        text = self.tokenizer.to_text
        contexts = [list(map(text, turns)) for turns in self.contexts]
        for owner, reply in zip(self.owners, self.replies, strict=True):
            yield contexts[owner], text(reply)

    def tokenized_by(self, other: Tokenizer) -> Candidates:
        def convert(sentences: Sequence[Ids]) -> list[list[int]]:
            return other.to_ids(list(map(self.tokenizer.to_text, sentences)))

        if other.vocabulary.symbols == self.tokenizer.vocabulary.symbols:
            return self
        contexts = list(map(convert, self.contexts))
        return replace(self, tokenizer=other, contexts=contexts, replies=convert(self.replies))


class Scorer(ABC):
    models: Sequence[DialogModel] = ()  # these get the generator's device, precision and images

    @abstractmethod
    def score(self, candidates: Candidates) -> Sequence[float]:
        """A finite number for each candidate. Higher is better."""


SCORERS: dict[str, type[Scorer]] = {}


def register_scorer[S: type[Scorer]](name: str) -> Callable[[S], S]:
    """Let `--mi-terms` name a scorer, which is then made with no arguments."""

    def register(scorer: S) -> S:
        SCORERS[name] = scorer
        return scorer

    return register
