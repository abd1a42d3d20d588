"""Dist-n: the distinct n-grams of all replies over all their n-grams.

`counts` is a sparse (sentences, n-grams) matrix of one order.
"""

import numpy as np
from scipy.sparse import csr_array


def distinct(counts: csr_array) -> float:
    """Dist-n from 0 to 1."""
    return int(np.count_nonzero(np.bincount(counts.indices))) / max(int(counts.sum()), 1)


def distinct_shares(counts: csr_array, groups: np.ndarray) -> np.ndarray:
    """Split the number of distinct n-grams over the sentences, so that it can be resampled.

    Counting again in each resample would be far too low, since a resample repeats a third of its
    groups. Instead a group is credited with the n-grams that would go if it were left out, and
    all groups share the rest equally. Resampling these shares gives the jackknife's variance.
    """
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    sentences = np.arange(len(group))
    used = (csr_array((np.ones(len(group)), (group, sentences))) @ counts) > 0  # (groups, n-grams)
    users = used.sum(axis=0)
    credit = used @ (users == 1).astype(float) + np.count_nonzero(users > 1) / len(sizes)
    return (credit / sizes)[group]
