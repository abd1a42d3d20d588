"""FV on a pretrained encoder-decoder: what it reads, and in which batches."""

import numpy as np
import pytest
import torch

from mmdial_fairseq.data.features import FeatureArray
from mmdial_fairseq.data.openvidial.examples import Episodes
from mmdial_fairseq.data.openvidial.turns import TurnImages, Turns
from tests.pretrained.test_equality import started


def replies_of(model, lengths, photos):
    """One episode, with turns of those lengths. Photo 0 is none, and others have two objects."""
    tokenizer = model.metadata.tokenizer
    turns = Turns.from_episodes([[[50] * n + [tokenizer.eos] for n in lengths]], tokenizer)
    objects = np.repeat(np.array(photos, np.float32), 10).reshape(-1, 2, 5)
    images = TurnImages(dict.fromkeys(model.needs, FeatureArray(objects)), 2)
    return model.examples(Episodes(turns, images, 3, 512, False, 1, seed=1, training=True))


@pytest.mark.parametrize("family", ["bart", "t5"])
def test_a_photo_of_turns_in_a_row_is_read_once(tiny, family):
    def read(arch):
        model, *_ = started(arch, tiny / family)
        batch = replies_of(model, [1] * 7, [1, 1, 1, 2, 0, 2, 2]).collater(range(6))
        return model.encoder(**batch["net_input"]).packing.lengths

    photos = torch.tensor([1, 1, 2, 2, 3, 2])
    assert torch.equal(read("fine_visual"), read("no_visual") + 2 * photos + 1)  # and [EOI]


def test_fv_trains_on_the_batches_of_nv(tiny):
    lengths = np.random.default_rng(0).integers(1, 5, 60)
    nv, fv = (
        replies_of(started(arch, tiny / "bart")[0], lengths, range(60)).ordered_indices().tolist()
        for arch in ("no_visual", "fine_visual")
    )
    assert nv == fv != sorted(nv)
