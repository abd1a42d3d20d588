"""The LSTMs that turn sentences into vectors."""

from typing import cast

import torch
from torch import Tensor, nn

from mmdial_fairseq.modules.dropout import Dropout
from mmdial_fairseq.modules.dualvd.inputs import PrefixTree, Sentences
from mmdial_fairseq.modules.dualvd.words import WordEmbedding
from mmdial_fairseq.modules.linear import linear


class SentenceLSTM(nn.LSTM):
    """Reads padded sentences. Padding comes last, so it cannot reach a state that is read."""

    def __init__(self, input_width: int, width: int, layers: int, dropout: float) -> None:
        between_layers = dropout if layers > 1 else 0.0
        super().__init__(input_width, width, layers, batch_first=True, dropout=between_layers)

    def states_after(self, tokens: Tensor, lengths: Tensor, embed: WordEmbedding) -> Tensor:
        """The state after each of several lengths of each row: (B, L), (B, R) -> (B, R, H)."""
        states, _ = self(embed(tokens))
        return states.take_along_dim((lengths - 1).clamp(min=0).unsqueeze(-1), dim=1)

    def encode(self, sentences: Sentences, embed: WordEmbedding) -> Tensor:
        """The last state of each sentence: (..., L) -> (..., H)."""
        tokens, lengths = sentences["tokens"], sentences["lengths"]
        states = self.states_after(tokens.flatten(0, -2), lengths.reshape(-1, 1), embed)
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
