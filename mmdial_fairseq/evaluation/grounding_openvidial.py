"""Does a generator look? Score the references with their own images, then with others."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from mmdial_fairseq.data.features import Reindexed
from mmdial_fairseq.data.openvidial.replies import ReplyBatch, ReplyDataset
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.evaluation.batches import score_samples
from mmdial_fairseq.evaluation.episodes import from_other_episodes
from mmdial_fairseq.metrics.bootstrap import Score, bootstrap_ratio
from mmdial_fairseq.models.generators import BackwardText, Generator


def openvidial_grounding(
    models: Sequence[Any], task: Any, split: str, batch_size: int
) -> tuple[Score, Score]:
    """The loss in nats a token with the episode's own images, and with another episode's."""
    for model in models:
        if not isinstance(model, Generator) or isinstance(model, BackwardText):
            raise InputError(
                f"A {model.arch} checkpoint does not write replies. Give --path a generator; "
                "fairseq-validate reports a discriminator's accuracy."
            )
    task.load_dataset(split)
    own = task.dataset(split)
    donors = from_other_episodes(own.turns.episode, seed=0)
    stores = {name: Reindexed(store, donors) for name, store in own.sight.stores.items()}
    swapped = task.episodes(own.turns, replace(own.sight, stores=stores)).replies(own.positions)

    def batch_loss(batch: ReplyBatch) -> torch.Tensor:
        with task.precision.autocast(models[0]):
            each = [
                model.backbone.log_probs(
                    model.backbone.encode(**batch["net_input"]), batch["target"]
                )
                for model in models
            ]
        return (math.log(len(models)) - torch.stack(each).logsumexp(0)).sum(1)

    def loss(dataset: ReplyDataset, description: str) -> Score:
        losses = score_samples(dataset, batch_loss, models[0], batch_size, description)
        return bootstrap_ratio(losses, own.sizes, own.turns.episode[own.positions])

    return loss(own, "Scoring with own images"), loss(swapped, "Scoring with other images")
