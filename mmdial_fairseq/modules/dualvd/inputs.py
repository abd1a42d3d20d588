"""What DualVD reads: the tensors of a batch. Everything is padded on the right."""

from typing import TypedDict

from torch import Tensor


class Sentences(TypedDict):
    tokens: Tensor  # (..., L)
    lengths: Tensor  # (...); 0 where the sentence is padding


class PrefixTree(TypedDict):
    """Sentences with their common beginnings merged. Nodes are tokens, listed by depth.

    The nodes that have children are forks. So is the root, which has no token and no state.
    """

    words: Tensor  # the distinct tokens
    node_words: Tensor  # for each node, its place in `words`
    node_forks: Tensor  # for each node, its parent's place among the forks above
    forks: Tensor  # for each fork, its place among the nodes of its depth
    node_counts: list[int]  # by depth
    fork_counts: list[int]  # by depth, from the root to the last but one
    ends: Tensor  # (A,) the node on which each sentence ends


class ImageInputs(TypedDict, total=False):
    """Each is there if the model needs it."""

    objects: Tensor  # (B, N, D)
    object_mask: Tensor  # (B, N); False where the region is padding
    boxes: Tensor  # (B, N, 4) as x1 y1 x2 y2
    relations: Tensor  # (B, N, N, width), subject first
    captions: Sentences  # (B, K, L), the dense captions


class DialogInputs(ImageInputs):
    caption: Sentences  # (B, 1, L)
    questions: Sentences  # (B, R, L)
    # With --max-src-sent, each question has a row of its own in these two.
    history: Tensor  # (B, L) the caption, then the rounds
    history_lengths: Tensor  # (B, R) how much of it comes before each question
    asked: Tensor  # (Q,) the places in (B * R) that are not padding


class Options(TypedDict):
    answers: Tensor  # (Q, O) each option's place among the A answers
    mask: Tensor  # (Q, O); False where the option is padding
