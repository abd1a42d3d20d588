"""Does a model use an input? Give each sample another's, and see how far its score falls."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from mmdial_fairseq.data.features import Reindexed
from mmdial_fairseq.data.openvidial.replies import ReplyBatch, ReplyDataset
from mmdial_fairseq.data.openvidial.turns import from_other_episodes, score_samples
from mmdial_fairseq.data.visdial.batch import Example
from mmdial_fairseq.data.visdial.dataset import VisDialDataset
from mmdial_fairseq.data.visdial.dialogs import UNKNOWN
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.metrics.bootstrap import Difference, Score, bootstrap_ratio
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
    if own.turns.captioned:
        task.require_answers(split)
    donors = from_other_episodes(own.turns.episode, seed=0)
    stores = {name: Reindexed(store, donors) for name, store in own.images.stores.items()}
    swapped = copy(own)
    swapped.images = replace(own.images, stores=stores)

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


Swap = Callable[[Example, Example], Example]


def visdial_grounding(
    models: Sequence[Any], task: Any, split: str, batch_size: int
) -> tuple[Score, dict[str, Difference]]:
    """MRR with each dialog's own inputs, and its fall for each input that the models read."""
    task.load_dataset(split)
    dialogs = task.dataset(split).corpus.dialogs
    dataset = replace(task.dataset(split), rounds=np.flatnonzero(dialogs.truth != UNKNOWN))
    if len(set(dialogs.image_ids[dataset.dialogs])) < 2:
        raise InputError(f"Split '{split}' needs true answers about two images or more. Try valid.")
    ranker = task.ranker(models, dataset)

    def mrr(examples: Any) -> Score:
        ranks = [
            each.ranks[dialogs.truth[each.round]] for each in ranker.over(examples, batch_size)
        ]
        return bootstrap_ratio(1 / np.array(ranks), 1, dialogs.dialog_of(dataset.rounds))

    swaps: dict[str, Swap] = {}
    if "objects" in task.inputs.needs:
        swaps["objects"] = _regions_swap("objects")
    if task.inputs.needs & {"relations", "boxes"}:
        swaps["relations"] = _regions_swap("relations", "boxes")
    swaps.update(captions=_swap_captions, history=_swap_history)
    own, donors = mrr(dataset), _donors(dialogs.image_ids[dataset.dialogs])
    return own, {name: own - mrr(_Swapped(dataset, donors, swap)) for name, swap in swaps.items()}


def _donors(image_ids: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each dialog, one about the next image in a random cycle of the images."""
    _, first, image = np.unique(image_ids, return_index=True, return_inverse=True)
    cycle = np.random.default_rng(0).permutation(len(first))
    return first[np.roll(cycle, -1)[cycle.argsort()]][image]


@dataclass
class _Swapped:
    dataset: VisDialDataset
    donors: NDArray[np.int64]
    swap: Swap

    def __post_init__(self) -> None:
        self.collater = self.dataset.collater

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitems__(self, indices: list[int]) -> list[Example]:
        read = self.dataset.__getitems__
        return list(map(self.swap, read(indices), read(self.donors[indices].tolist()), strict=True))


def _regions_swap(*names: str) -> Swap:
    def swap(own: Example, donor: Example) -> Example:
        given = {
            name: _fitted(donor.regions[name], own.regions[name], name == "relations")
            for name in names
            if name in own.regions
        }
        return replace(own, regions={**own.regions, **given})

    return swap


def _swap_captions(own: Example, donor: Example) -> Example:
    """The dense captions, and the global one wherever it is read: it also opens the history."""
    return replace(own, caption=donor.caption, dense_captions=donor.dense_captions)


def _swap_history(own: Example, donor: Example) -> Example:
    return replace(own, exchanges=donor.exchanges, depths=own.depths.clip(max=len(donor.exchanges)))


def _fitted(given: NDArray, own: NDArray, pairs: bool) -> NDArray:
    """The donor's regions, cut or cycled to the number that the dialog's other inputs have."""
    if not len(given):
        return np.zeros_like(own)
    regions = np.arange(len(own)) % len(given)
    return given[np.ix_(regions, regions)] if pairs else given[regions]
