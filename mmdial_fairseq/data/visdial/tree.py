"""Merges sentences into the prefix tree that the answer LSTM reads."""

import numpy as np
import torch
from numpy.typing import NDArray

from mmdial_fairseq.modules.dualvd.inputs import PrefixTree


def prefix_tree(tokens: NDArray, mask: NDArray[np.bool_]) -> PrefixTree:
    """`tokens` and `mask` are (A, L). No sentence may be empty."""
    radix = int(tokens.max()) + 1
    node = np.zeros(len(tokens), np.int64)  # where each sentence has got to, within the depth
    ends = np.zeros(len(tokens), np.int64)
    words, forks, node_forks = [], [], []
    above = 0
    for column, going in zip(tokens.T, mask.T[: mask.sum(axis=1).max()], strict=False):
        steps, node[going] = np.unique(node[going] * radix + column[going], return_inverse=True)
        parents, parent_places = np.unique(steps // radix, return_inverse=True)
        words.append(steps % radix)
        forks.append(parents)
        node_forks.append(parent_places)
        ends[going] = above + node[going]
        above += len(steps)
    distinct_words, node_words = np.unique(np.concatenate(words), return_inverse=True)
    return PrefixTree(
        words=torch.from_numpy(distinct_words),
        node_words=torch.from_numpy(node_words),
        node_forks=torch.from_numpy(np.concatenate(node_forks)),
        forks=torch.from_numpy(np.concatenate(forks)),
        node_counts=[len(depth) for depth in words],
        fork_counts=[len(depth) for depth in forks],
        ends=torch.from_numpy(ends),
    )
