"""The likelihood of given replies. A context is encoded once, and so is a shared beginning."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from mmdial_fairseq.data.dataset import on_device_of
from mmdial_fairseq.data.openvidial.replies import ReplyDataset
from mmdial_fairseq.data.ragged import Ragged
from mmdial_fairseq.models.generators import Generator
from mmdial_fairseq.modules.transformer.softmax import log_normalizer
from mmdial_fairseq.runtime.transfer import upload
from mmdial_fairseq.scoring.scorer import Ids

_LOGITS_AT_ONCE = 2**27


@torch.no_grad()
def log_likelihoods(
    models: Sequence[Generator],
    dataset: ReplyDataset,
    indices: np.ndarray,
    replies: Sequence[Ids],
    owners: np.ndarray,
) -> np.ndarray:
    """log p(reply | context) in nats. A reply's context is the sample `indices[owner]`."""
    backbone, text, totals = models[0].backbone, Ragged.of(replies), np.empty(len(replies))
    beams = min(backbone.beams_at_once, _LOGITS_AT_ONCE // backbone.size)
    groups = min(len(indices), math.ceil(len(replies) / beams))
    for group in np.array_split(np.argsort(dataset.context_sizes[indices]), groups):
        group = np.sort(group)
        places = np.flatnonzero(np.isin(owners, group))
        source = on_device_of(models[0], dataset.batch(indices[group])["net_input"])
        rows = np.searchsorted(group, owners[places])
        totals[places] = _descend(models, source, text.take(places), rows)
    return totals


def _descend(
    models: Sequence[Generator], source: Any, replies: Ragged, rows: np.ndarray
) -> np.ndarray:
    """Go down each context's prefix tree as a search would, with a beam for each node."""
    backbones = [model.backbone for model in models]
    states = [backbone.begin(backbone.encode(**source)) for backbone in backbones]
    tensor = partial(upload, device=source["src_tokens"].device)
    words = np.full((len(source["src_tokens"]), 1), backbones[0].start)
    lengths, totals = replies.lengths(), np.zeros(len(replies))
    going, beams = np.arange(len(replies)), np.zeros(len(replies), np.int64)
    for depth in range(lengths.max()):
        tokens = replies.values[replies.offsets[going] + depth]
        nodes, each = tensor(rows * words.shape[1] + beams), []
        for backbone, state in zip(backbones, states, strict=True):
            logits = backbone.step(state, tensor(words))
            each.append(logits[nodes, tensor(tokens)] - log_normalizer(logits)[nodes])
        totals[going] += torch.stack(each).logsumexp(0).cpu().numpy() - math.log(len(each))

        longer = lengths[going] > depth + 1
        if not longer.any():
            break
        going, steps = going[longer], np.stack([rows, beams, tokens], 1)[longer]
        children, child = np.unique(steps, axis=0, return_inverse=True)
        kept, first, row = np.unique(children[:, 0], return_index=True, return_inverse=True)
        beam = np.arange(len(children)) - first[row]
        contexts = torch.from_numpy(kept) if len(kept) < len(words) else None
        parents, words = np.zeros((2, len(kept), beam.max() + 1), np.int64)
        parents[row, beam], words[row, beam] = children[:, 1], children[:, 2]
        for backbone, state in zip(backbones, states, strict=True):
            backbone.reorder(state, contexts, tensor(parents))
        rows, beams = row[child], beam[child]
    return totals
