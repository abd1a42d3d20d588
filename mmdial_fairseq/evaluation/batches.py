"""Running a model over an OpenViDial dataset outside fairseq's commands."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from mmdial_fairseq.console import track
from mmdial_fairseq.data.device import beside
from mmdial_fairseq.data.openvidial.dataset import TurnDataset


@torch.no_grad()
def score_samples(
    dataset: TurnDataset,
    score: Callable[[Any], torch.Tensor],
    model: torch.nn.Module,
    batch_size: int,
    description: str,
) -> np.ndarray:
    """`score(batch)` for every sample, in the dataset's order."""
    scores, order = np.empty(len(dataset)), dataset.ordered_indices()
    for start in track(range(0, len(order), batch_size), description):
        indices = order[start : start + batch_size]
        scores[indices] = score(beside(model, dataset.batch(indices))).cpu().numpy()
    return scores
