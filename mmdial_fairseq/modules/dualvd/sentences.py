"""From tokens to sentence vectors: the word embedding, and the encoders that read it."""

from contextlib import nullcontext
from typing import Any, Protocol, cast

import torch
from torch import Tensor, nn

from mmdial_fairseq.modules.dropout import Dropout
from mmdial_fairseq.modules.dualvd.inputs import PrefixTree, Sentences
from mmdial_fairseq.modules.transformer.encoder import FusingEncoder
from mmdial_fairseq.runtime.cpu import has_onednn
from mmdial_fairseq.runtime.linear import Linear, linear


class WordEmbedding(nn.Module):
    elmo: Tensor

    def __init__(self, words: int, width: int, elmo_width: int = 0) -> None:
        super().__init__()
        self.trained = nn.Embedding(words, width)
        self.project_elmo = Linear(elmo_width, width) if elmo_width else None
        self.register_buffer("elmo", torch.zeros(words, elmo_width))
        self.width = 2 * width if elmo_width else width

    @torch.no_grad()
    def start_from(self, glove: Tensor | None, elmo: Tensor | None) -> None:
        """Take tables in which a word that has no vector has a row of NaN."""
        if glove is not None:
            known = ~glove.isnan()
            self.trained.weight.copy_(glove.where(known, self.trained.weight * glove[known].std()))
        if elmo is not None and self.project_elmo is not None:
            self.elmo.copy_(elmo.nan_to_num())

    def forward(self, tokens: Tensor) -> Tensor:
        words = self.trained(tokens)
        if self.project_elmo is not None:
            words = torch.cat([words, self.project_elmo(self.elmo[tokens]).type_as(words)], dim=-1)
        return words


class SentenceEncoder(Protocol):
    """A module that DualVD's parts are given, one for each role. All of them share `embed`."""

    def encode(self, sentences: Sentences, embed: Any) -> Tensor:
        """A vector for each sentence: (..., L) -> (..., H)."""

    def encode_prefixes(self, tokens: Tensor, lengths: Tensor, embed: Any) -> Tensor:
        """A vector for several beginnings of each row: (B, L), (B, R) -> (B, R, H).

        No vector may depend on the tokens after its beginning, which hold later answers.
        """


class SentenceLSTM(nn.LSTM):
    """Reads padded sentences. Padding comes last, so it cannot reach a state that is read."""

    def __init__(self, input_width: int, width: int, layers: int, dropout: float) -> None:
        between_layers = dropout if layers > 1 else 0.0
        super().__init__(input_width, width, layers, batch_first=True, dropout=between_layers)

    def encode_prefixes(self, tokens: Tensor, lengths: Tensor, embed: WordEmbedding) -> Tensor:
        words, device = embed(tokens), tokens.device.type
        # Autocast's bfloat16 fails on a CPU that lacks it, and on a GPU it would mean float16.
        exact = device == "cuda" or (device == "cpu" and not has_onednn(torch.bfloat16))
        with torch.autocast(device, enabled=False) if exact else nullcontext():
            states, _ = self(words.type_as(self.weight_ih_l0))
        return states.take_along_dim((lengths - 1).clamp(min=0).unsqueeze(-1), dim=1)

    def encode(self, sentences: Sentences, embed: WordEmbedding) -> Tensor:
        tokens, lengths = sentences["tokens"], sentences["lengths"]
        states = self.encode_prefixes(tokens.flatten(0, -2), lengths.reshape(-1, 1), embed)
        return states.view(*lengths.shape, -1)


class TreeLSTM(nn.Module):
    """An LSTM that reads a beginning once, however many sentences share it."""

    def __init__(self, input_width: int, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        widths = [input_width] + [width] * (layers - 1)
        self.cells = nn.ModuleList(nn.LSTMCell(below, width) for below in widths)
        self.dropout = Dropout(dropout)

    def forward(self, tree: PrefixTree, embed: WordEmbedding) -> Tensor:
        """The last state of each sentence, (A, H)."""
        first, *others = cast(list[nn.LSTMCell], self.cells)
        by_word = _from_input(first, embed(tree["words"]))
        node_words = tree["node_words"].split(tree["node_counts"])
        states = _descend(first, [by_word.index_select(0, words) for words in node_words], tree)
        for cell in others:
            states = _descend(
                cell, [_from_input(cell, self.dropout(below)) for below in states], tree
            )
        return torch.cat(states).index_select(0, tree["ends"])


def _from_input(cell: nn.LSTMCell, inputs: Tensor) -> Tensor:
    return linear(inputs, cell.weight_ih, cell.bias_ih + cell.bias_hh)


def _descend(cell: nn.LSTMCell, from_inputs: list[Tensor], tree: PrefixTree) -> list[Tensor]:
    forks = tree["forks"].split(tree["fork_counts"])
    node_forks = tree["node_forks"].split(tree["node_counts"])
    state, memory = _step(from_inputs[0], None)
    states = [state]
    for gates, fork, parent in zip(from_inputs[1:], forks[1:], node_forks[1:], strict=True):
        from_parent = linear(state.index_select(0, fork), cell.weight_hh).index_select(0, parent)
        state, memory = _step(from_parent.add_(gates), memory.index_select(0, fork[parent]))
        states.append(state)
    return states


def _step(gates: Tensor, memory: Tensor | None) -> tuple[Tensor, Tensor]:
    write, keep, candidate, show = gates.chunk(4, dim=1)
    written = write.sigmoid() * candidate.tanh()
    memory = written if memory is None else torch.addcmul(written, keep.sigmoid(), memory)
    return show.sigmoid() * memory.tanh(), memory


class PooledSentences(nn.Module):
    """The mean of a pretrained encoder's states. That encoder is `embed`, which all roles share."""

    def __init__(self, input_width: int, width: int) -> None:
        super().__init__()
        self.project = Linear(input_width, width)
        nn.init.eye_(self.project.weight)  # so that sentences start as alike as the encoder says

    def encode(self, sentences: Sentences, embed: FusingEncoder) -> Tensor:
        lengths = sentences["lengths"]
        real = lengths.flatten().nonzero()[:, 0]  # the others are padding, and are masked later
        vectors = self.project.weight.new_zeros(lengths.numel(), self.project.in_features)
        if len(real):
            tokens = sentences["tokens"].flatten(0, -2)[real]
            vectors = vectors.index_copy(0, real, _mean(embed, tokens, lengths.flatten()[real]))
        return self.project(vectors).view(*lengths.shape, -1)

    def encode_prefixes(self, tokens: Tensor, lengths: Tensor, embed: FusingEncoder) -> Tensor:
        """Each beginning is read on its own, since this encoder also looks ahead."""
        repeated = tokens[:, None].expand(-1, lengths.size(1), -1)
        return self.encode(Sentences(tokens=repeated, lengths=lengths), embed)

    def forward(self, tree: PrefixTree, embed: FusingEncoder) -> Tensor:
        """A vector for each sentence of the tree, (A, H)."""
        depth, paths = len(tree["node_counts"]), []
        path = tree["words"].new_zeros(1, 0)
        for words, fork, parent in zip(
            tree["words"][tree["node_words"]].split(tree["node_counts"]),
            tree["forks"].split(tree["fork_counts"]),
            tree["node_forks"].split(tree["node_counts"]),
            strict=True,
        ):
            path = torch.cat([path[fork[parent]], words[:, None]], 1)
            paths.append(nn.functional.pad(path, (0, depth - path.size(1)), value=embed.pad))
        tokens = torch.cat(paths)[tree["ends"]]
        return self.encode(Sentences(tokens=tokens, lengths=(tokens != embed.pad).sum(1)), embed)


def _mean(encoder: FusingEncoder, tokens: Tensor, lengths: Tensor) -> Tensor:
    tokens = nn.functional.pad(tokens[:, : int(lengths.max())], (0, 1))
    beyond = torch.arange(tokens.size(1), device=tokens.device) - lengths[:, None]
    tokens = tokens.masked_fill(beyond == 0, encoder.eos).masked_fill(beyond > 0, encoder.pad)
    encoded = encoder(tokens)
    total = encoded.packing.pad(encoded.states).sum(1, dtype=encoder.words.weight.dtype)
    return total / encoded.packing.lengths[:, None]
