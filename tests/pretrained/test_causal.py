"""A decoder alone: where its images stand, and that it reads an episode once."""

import numpy as np
import pytest
import torch

from mmdial_fairseq.data.features import FeatureArray
from mmdial_fairseq.data.openvidial.replies import EpisodeReplies, Window
from mmdial_fairseq.data.openvidial.turns import TurnImages, Turns
from tests.pretrained.test_equality import started

EPISODES = [[[50, 51], [52], [53, 54, 55], [56], [57]], [[50, 51], [52], [58]], [[59], [60, 61]]]
PHOTOS = [1, 1, 2, 0, 2, 2, 1, 1, 0, 0]  # of each turn; 0 is none


def setting(tiny, arch, max_turns=0, seed=None):
    """A model that has learned something of images, and all the replies of EPISODES."""
    torch.manual_seed(0)
    model, _, tokenizer = started(arch, tiny / "llama")
    for weight in model.parameters():
        weight.data += torch.randn_like(weight) / 5
    ended = [[[*turn, tokenizer.eos] for turn in episode] for episode in EPISODES]
    turns = Turns.from_episodes(ended, tokenizer)
    photos = {"features": torch.randn(3, 6), "objects": torch.randn(3, 2, 5)}
    photos["features"][0] = photos["objects"][0] = photos["objects"][2, 1] = 0
    stores = {name: FeatureArray(photos[name][PHOTOS].numpy()) for name in model.needs}
    positions = np.flatnonzero(np.arange(len(turns)) > turns.opening)
    window, images = Window(max_turns, 512), TurnImages(stores, 2)
    return model, EpisodeReplies(turns, positions, window, images, seed=seed), photos


def log_probs(model, replies, indices):
    batch = replies.collater(indices)
    encoded = model.backbone.encode(**batch["net_input"])
    return model.backbone.log_probs(encoded, batch["target"]).sum(1)


def inputs_of(model):
    """A list that gets what the layers read, as (N, D)."""
    read = []
    model.backbone.body.register_forward_pre_hook(
        lambda _, __, given: read.append(given["inputs_embeds"][0]), with_kwargs=True
    )
    return read


@pytest.mark.parametrize("arch", ["no_visual", "coarse_visual", "fine_visual"])
@pytest.mark.parametrize("max_turns", [0, 2])
def test_replies_get_together_the_scores_and_gradients_that_they_get_alone(tiny, arch, max_turns):
    model, replies, _ = setting(tiny, arch, max_turns)
    together = log_probs(model, replies, range(7))
    alone = torch.cat([log_probs(model, replies, [index]) for index in range(7)])
    torch.testing.assert_close(together, alone)
    gradients = [torch.autograd.grad(x.sum(), list(model.parameters())) for x in (together, alone)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@torch.no_grad()
def test_an_episode_is_read_once_with_each_photo_where_it_appears(tiny):
    model, replies, photos = setting(tiny, "fine_visual")
    read, encoder = inputs_of(model), model.encoder
    log_probs(model, replies, range(4))

    def words(*ids):
        return encoder.words(torch.tensor(ids))

    def photo(number, objects):
        projected = encoder.fusion.projection(photos["objects"][number, :objects])
        return (projected + encoder.fusion.marker.repeated(1)[0]) * encoder.scale

    end = encoder.eos
    expected = [words(encoder.bos), photo(1, 2), words(50, 51, end, 52), photo(2, 1)]
    expected += [words(end, 53, 54, 55), photo(0, 1), words(end, 56), photo(2, 1), words(end, 57)]
    torch.testing.assert_close(read, [torch.cat(expected)])


@torch.no_grad()
def test_a_search_reads_an_episode_once_too(tiny):
    model, replies, _ = setting(tiny, "no_visual")
    read, backbone = inputs_of(model), model.backbone
    backbone.begin(backbone.encode(**replies.collater(range(4))["net_input"]))
    assert len(read[0]) == 1 + sum(len(turn) + 1 for turn in EPISODES[0][:4])


def test_training_shuffles_whole_episodes(tiny):
    orders = {tuple(setting(tiny, "no_visual", seed=n)[1].ordered_indices()) for n in range(4)}
    assert len(orders) > 1
    for order in orders:
        assert "0123" in (text := "".join(map(str, order))) and "45" in text and len(text) == 7
