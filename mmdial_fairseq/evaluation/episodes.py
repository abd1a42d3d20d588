"""Where replies lie among a split's turns, which are counted with the episodes end to end."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase

import numpy as np

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.evaluation.replies import Output


def locate_replies(
    output: Output, episode_sizes: np.ndarray, text_at: Callable[[int], str], corpus: str
) -> np.ndarray:
    """The position of each reply. Ids skip first turns, unless --predict-first-turn was given."""
    ids = [reply.id for reply in output.replies]
    every = np.arange(episode_sizes.sum())
    mismatches = []
    for numbered in (np.delete(every, np.cumsum(episode_sizes) - episode_sizes), every):
        if ids[-1] < len(numbered):
            pairs = zip(numbered[ids], output.replies, strict=True)
            wrong = [reply.id for p, reply in pairs if not _same_turn(text_at(p), reply.reference)]
            if not wrong:
                return numbered[ids]
            mismatches.append(wrong)
    raise InputError(
        f"The references in {output.path} are not the turns of {corpus}: see id "
        f"{min(mismatches, key=len, default=ids[-1:])[0]}. "
        "Check which corpus and split it was generated from."
    )


def _same_turn(one: str, other: str) -> bool:
    """By their letters, which survive tokenising. An unknown word stands for any."""
    a, b = ("*".join(re.sub(r"\W", "", p) for p in text.split("<unk>")) for text in (one, other))
    return a == b or fnmatchcase(a, b) or fnmatchcase(b, a)


def from_other_episodes(episodes: np.ndarray, seed: int) -> np.ndarray:
    """For each row, a row of another episode. Rows that follow each other mostly still do.

    Every row is used exactly once, unless one episode has more than half of them.
    """
    _, episode, sizes = np.unique(episodes, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise InputError("The split has one episode, so there is no other to swap with. Add some.")
    shuffled = np.random.default_rng(seed).permutation(len(sizes))[episode]
    order = np.argsort(shuffled, kind="stable")
    start, size = np.searchsorted(shuffled[order], shuffled), sizes[episode]
    # Step ahead by the longest episode, counting only rows outside the row's own.
    ahead = (order.argsort() - start + sizes.max() - size) % (len(order) - size)
    return order[(start + size + ahead) % len(order)]
