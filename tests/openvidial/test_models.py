import math

import numpy as np
import pytest
import torch
from fairseq.utils import apply_to_sample
from hypothesis import given, settings
from hypothesis import strategies as st

from mmdial_fairseq.criterions.negative_sampling import NegativeSampling
from mmdial_fairseq.data.openvidial.pairs import PairDataset
from mmdial_fairseq.data.openvidial.turns import TurnImages
from mmdial_fairseq.runtime.linear import pack_weights
from tests.openvidial import literal
from tests.openvidial.helpers import random_replies, tiny_model
from tests.symbols import PAD

GENERATORS = ["no_visual", "coarse_visual", "fine_visual"]
DISCRIMINATORS = ["coarse_discriminator", "fine_discriminator"]
PRE_NORM = {"encoder_normalize_before": True, "decoder_normalize_before": True}


def scores(model, batch):
    log_probs = model.get_normalized_probs(model(**batch["net_input"]), True)
    return log_probs.gather(2, batch["target"][..., None])[..., 0] * (batch["target"] != PAD)


def literal_scores(model, replies, index):
    seen = np.arange(replies.first[index], replies.positions[index] + 1)
    *context, reply = (replies.turns[position].tolist() for position in seen)
    images = {name: replies.images.stores[name].values[seen] for name in model.needs}
    return literal.log_probs(model, context, reply, **images)


@pytest.mark.parametrize("sizes", [{}, {**PRE_NORM, "encoder_learned_pos": True}])
@pytest.mark.parametrize("arch", GENERATORS)
def test_scores_and_gradients_equal_the_papers_layout_through_torchs_layers(arch, sizes):
    model, replies = tiny_model(arch, **sizes), random_replies()
    ours = scores(model, replies.collater(range(len(replies))))
    theirs = [literal_scores(model, replies, index) for index in range(len(replies))]
    for row, expected in zip(ours, theirs, strict=True):
        torch.testing.assert_close(row[: len(expected)], expected, atol=2e-5, rtol=1e-5)
    # The oracle's attention weights are copies, so compare the gradients that pass through them.
    inputs = [p for name, p in model.named_parameters() if "layers" not in name]
    gradients = (torch.autograd.grad(x.sum(), inputs) for x in (ours, torch.cat(theirs)))
    torch.testing.assert_close(*gradients, atol=5e-4, rtol=1e-4)


@pytest.mark.parametrize("arch", GENERATORS)
@settings(max_examples=10)
@given(seed=st.integers(0, 99), rows=st.lists(st.integers(0, 16), min_size=2, max_size=6))
def test_a_sample_scores_the_same_in_any_batch_and_under_any_padding(arch, seed, rows):
    model, replies = tiny_model(arch), random_replies(seed)
    batch = replies.collater(rows)
    source = batch["net_input"]
    source["src_tokens"] = torch.nn.functional.pad(source["src_tokens"], (0, 3), value=PAD)
    alone = scores(model, replies.collater(rows[:1]))[0]
    torch.testing.assert_close(scores(model, batch)[0, : len(alone)], alone)


@pytest.mark.parametrize("arch", GENERATORS)
def test_packed_logits_and_chunked_scores_equal_the_padded_ones(arch):
    model, batch = tiny_model(arch, decoder_embed_dim=8), random_replies().collater(range(17))
    expected, real = scores(model, batch), batch["target"] != PAD
    packed = model(**batch["net_input"], packed=True)
    picked = model.get_normalized_probs(packed, True).gather(
        1, model.get_targets(batch, packed)[:, None]
    )
    torch.testing.assert_close(picked[:, 0], expected[real])
    torch.testing.assert_close(
        model.backbone.log_probs(model.encoder(**batch["net_input"]), batch["target"]), expected
    )


def test_the_single_column_form_has_the_same_gradients():
    model, batch = tiny_model("no_visual"), random_replies().collater(range(17))
    column = model(**batch["net_input"], target=batch["target"]).logits[:, 0]
    factors = torch.rand(len(column))
    losses = (x @ factors for x in (column, scores(model, batch)[batch["target"] != PAD]))
    gradients = (torch.autograd.grad(loss, list(model.parameters())) for loss in losses)
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("arch", GENERATORS)
def test_incremental_decoding_equals_the_full_pass(arch):
    model, source = tiny_model(arch), random_replies().collater(range(17))["net_input"]
    tokens = source["prev_output_tokens"]
    state = model.decoder.begin(model.encoder(**source))
    steps = torch.stack([model.decoder.step(column[:, None], state) for column in tokens.T], 1)
    torch.testing.assert_close(steps[tokens != PAD], model(**source).logits[tokens != PAD])


@pytest.mark.parametrize("arch", GENERATORS[1:])
@pytest.mark.parametrize(
    ("back", "matters"), [(-1, False), (0, True), (1, True), (3, True), (4, False)]
)
def test_the_output_depends_on_just_the_current_and_the_contexts_images(arch, back, matters):
    model, replies, reply = tiny_model(arch), random_replies(seed=3), 14
    assert replies.turns.lengths()[reply - 3 : reply].min() > 1  # CV adds images to words
    before = scores(model, replies.collater([reply]))
    replies.images.stores[model.needs[0]].values[reply - back] += 1
    assert torch.allclose(before, scores(model, replies.collater([reply]))) != matters


def pairs_for(model, negatives=2):
    replies = random_replies()
    images = TurnImages({name: replies.images.stores[name] for name in model.needs}, 3)
    return PairDataset(replies.turns, images, negatives, seed=1, training=True)


@pytest.mark.parametrize("arch", DISCRIMINATORS)
def test_the_discriminators_loss_is_the_literal_one(arch):
    model = tiny_model(arch)
    pairs = pairs_for(model)
    batch = pairs.collater(range(len(pairs)))
    (images,) = batch["net_input"]["images"].values()
    expected, wins, seen = 0, 0, 0
    for turn, (own, *others) in enumerate(images.unflatten(0, (len(pairs), 3))):
        if own.any():
            q = [
                literal.log_q(model, pairs.turns[turn].tolist(), x).exp().item()
                for x in (own, *others)
            ]
            expected -= math.log(q[0]) + sum(math.log(1 - other) for other in q[1:])
            wins, seen = wins + sum(q[0] > other for other in q[1:]), seen + 1
    loss, size, log = NegativeSampling(None)(model, batch)
    assert (loss.item(), size, log["accuracy"]) == (pytest.approx(expected, rel=1e-5), seen, wins)


@pytest.mark.parametrize("bias", [-200, 200])
def test_a_discriminator_that_is_sure_and_wrong_has_a_finite_loss(bias):
    model = tiny_model("coarse_discriminator")
    torch.nn.init.constant_(model.output.bias, bias)
    loss, _, _ = NegativeSampling(None)(model, pairs_for(model).collater(range(8)))
    loss.backward()
    assert 100 < loss < math.inf
    assert all(p.grad.isfinite().all() for p in model.parameters())


@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-5), ("bf16", 0.1), ("int8", 0.1)])
@torch.no_grad()
def test_packed_weights_give_nearly_the_same_scores(precision, error):
    model, batch = tiny_model("fine_visual"), random_replies().collater(range(17))
    exact = scores(model, batch)
    pack_weights(model, precision)
    torch.testing.assert_close(scores(model, batch), exact, atol=error, rtol=0)


@pytest.mark.parametrize("arch", GENERATORS + DISCRIMINATORS)
def test_a_half_model_takes_a_batch_that_fairseq_has_moved_and_halved(arch):
    model = tiny_model(arch)
    batch = (pairs_for(model) if arch in DISCRIMINATORS else random_replies()).collater(range(9))
    exact = model(**batch["net_input"])[0]
    halved = apply_to_sample(lambda x: x.half() if x.is_floating_point() else x.clone(), batch)
    torch.testing.assert_close(
        model.half()(**halved["net_input"])[0].float(), exact, atol=0.03, rtol=0
    )


@pytest.mark.parametrize("arch", GENERATORS + DISCRIMINATORS)
def test_every_weight_gets_a_gradient_as_distributed_training_requires(arch):
    model = tiny_model(arch)
    batch = (pairs_for(model) if arch in DISCRIMINATORS else random_replies()).collater([0])
    model(**batch["net_input"])[0].sum().backward()
    assert [name for name, p in model.named_parameters() if p.grad is None] == []


@pytest.mark.parametrize("arch", DISCRIMINATORS)
def test_a_missing_image_favours_no_reply(arch):
    model = tiny_model(arch)
    inputs = pairs_for(model).collater(range(6))["net_input"]
    assert model(**inputs).any()
    missing = {name: values * 0 for name, values in inputs["images"].items()}
    assert not model(**inputs | {"images": missing}).any()


def test_a_discriminator_that_cannot_tell_images_apart_is_at_chance():
    model = tiny_model("coarse_discriminator")
    torch.nn.init.zeros_(model.output.weight)
    _, _, log = NegativeSampling(None)(model, pairs_for(model).collater(range(17)))
    assert log["accuracy"] / log["accuracy_count"] == 0.5


@torch.no_grad()
def test_image_dropout_hides_images_in_training_only():
    model = tiny_model("fine_visual", dropout=0, image_dropout=1)
    batch = random_replies().collater(range(9))
    seeing, hidden = scores(model, batch), scores(model.train(), batch)
    batch["net_input"]["images"]["objects"] *= 0
    assert torch.equal(hidden, scores(model.eval(), batch)) and not torch.equal(hidden, seeing)


def test_image_dropout_hides_an_image_in_all_the_turns_that_show_it():
    model, seen = tiny_model("coarse_visual", image_dropout=0.5).train(), []
    model.encoder.fusion.register_forward_pre_hook(lambda _, given: seen.append(given[1].inputs))
    source = random_replies(episodes=[40]).collater(range(40))["net_input"]
    model(**source | {"images": {"features": torch.rand(20, 6).repeat_interleave(2, 0)}})
    shown = seen[0]["features"].any(1)
    assert torch.equal(shown[::2], shown[1::2]) and 0 < shown.sum() < 40
