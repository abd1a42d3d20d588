"""What a way of looking at the image is given, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from torch import Tensor, nn

from mmdial_fairseq.modules.dualvd.inputs import DialogInputs
from mmdial_fairseq.modules.dualvd.sentences import SentenceEncoder, WordEmbedding


@dataclass(frozen=True)
class Sizes:
    hidden: int
    lstm_layers: int
    dropout: float
    word: int  # an embedded word
    widths: Mapping[str, int]  # of those among objects, boxes and relations that the data has
    sentence_encoder: Callable[[], SentenceEncoder]  # makes a new one, of width `hidden`


@dataclass(frozen=True)
class Query:
    question: Tensor  # (B, R, H)
    guide: Tensor  # (B, R, H) the question with its history gated in (Eq. 2), for a guided view
    inputs: DialogInputs
    embed: WordEmbedding


@dataclass(frozen=True)
class Evidence:
    vector: Tensor  # (B, R, H)
    attention: dict[str, Tensor] = field(default_factory=dict)  # each (B, R, ...)


class View(nn.Module):
    """The visual module, the semantic module or a stand-in: `forward(Query) -> Evidence`."""

    needs: frozenset[str] = frozenset()  # of objects, boxes, relations, captions
    guided = True  # whether it reads `Query.guide`; if no view does, Eq. 1 and 2 are not built
