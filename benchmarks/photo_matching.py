"""How often a discriminator prefers a held-out caption's own photo to another, with an interval.

    python -m benchmarks.photo_matching DATA CHECKPOINT...

Each episode of DATA's test split is the captions of one photo.
"""

import sys

import numpy as np
import torch

from mmdial_fairseq.checkpoint.loading import load_checkpoint

RESAMPLES = 10_000


@torch.no_grad()
def wins(data: str, checkpoint: str) -> np.ndarray:
    """[i, j]: the share of photo i's captions that score it above photo j."""
    (model,), task = load_checkpoint(checkpoint, data=data, precision="fp32", cpu=True)
    task.load_dataset("test")
    turns, images = task.dataset("test").turns, task.dataset("test").images
    photos, captions = images.read(np.unique(turns.opening)), np.arange(len(turns))
    every = torch.arange(len(turns.episode_sizes)).expand(len(turns), -1)
    scores = model(turns.joined(captions, captions + 1), photos, every).numpy()
    won = (1 + np.sign(scores[captions, turns.episode, None] - scores)) / 2
    return np.stack([won[turns.episode == photo].mean(0) for photo in range(every.size(1))])


def accuracy(won: np.ndarray, counts: np.ndarray) -> float:
    """With each photo counted `counts` times, both as the right one and as a wrong one."""
    weights = np.outer(counts, counts) * (1 - np.eye(len(won)))
    return float((won * weights).sum() / weights.sum())


if __name__ == "__main__":
    for path in sys.argv[2:]:
        won = wins(sys.argv[1], path)
        even = np.ones(len(won))
        draws = np.random.default_rng(0).multinomial(len(won), even / len(won), RESAMPLES)
        low, high = np.percentile([accuracy(won, counts) for counts in draws], [2.5, 97.5])
        print(
            f"{path}: {accuracy(won, even):.3f} (95%: {low:.3f} to {high:.3f}; {len(won)} photos)"
        )
