"""Before any update, real pretrained models compute here what they do in `transformers`."""

import numpy as np
import pytest
import torch
import transformers
from fairseq.models import ARCH_MODEL_REGISTRY, MODEL_DATACLASS_REGISTRY

from mmdial_fairseq.backbones.pretrained import open_pretrained
from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.data.openvidial.replies import ReplyDataset, Window
from mmdial_fairseq.data.openvidial.turns import TurnImages, Turns
from mmdial_fairseq.runtime.linear import pack_weights
from tests.symbols import numbered_words

TURNS = ["Do you have a dog on a bike?", "No", "Mine’s a café with a red bus.", "I have it too!"]


def started(arch, name):
    kind = ARCH_MODEL_REGISTRY[arch]
    data = Metadata(
        "openvidial", numbered_words().vocabulary, {}, {"features": 6, "objects": 5}, {}
    )
    source, metadata = open_pretrained(str(name), kind.families, data)
    model = kind(MODEL_DATACLASS_REGISTRY[arch](), metadata)
    model.metadata = metadata
    model.load_pretrained(source)
    return model.eval(), source.float(), metadata.tokenizer


def batch_of(tokenizer):
    turns = Turns.from_episodes([tokenizer.to_ids(TURNS)], tokenizer)
    return ReplyDataset(turns, np.arange(1, 4), Window(3, 512), TurnImages({}, 0)).collater(
        range(3)
    )


def their_log_probs(name, model, context, reply):
    """One sample, tokenized and laid out by `transformers` alone."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    def ids(*turns):
        rows = tokenizer(list(turns), add_special_tokens=False).input_ids
        return [id for row in rows for id in (*row, tokenizer.eos_token_id)]

    source, labels = ids(*context), torch.tensor([ids(reply)])
    if model.config.is_encoder_decoder:
        opening = [tokenizer.bos_token_id] * (model.config.model_type == "bart")
        whole = torch.tensor([opening + ids(reply)])
        logits = model(torch.tensor([opening + source]), labels=whole).logits[0, len(opening) :]
    else:
        whole = torch.tensor([[tokenizer.bos_token_id, *source, *ids(reply)]])
        logits = model(whole).logits[0, len(source) : -1]
    return logits.log_softmax(1).gather(1, labels.T)[:, 0]


@pytest.mark.parametrize(
    "name", ["facebook/bart-base", "google/flan-t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"]
)
@torch.no_grad()
def test_a_generator(name):
    model, theirs, tokenizer = started("no_visual", name)
    batch, backbone = batch_of(tokenizer), model.backbone
    found = backbone.log_probs(backbone.encode(**batch["net_input"]), batch["target"])
    for reply, row in enumerate(found, 1):
        expected = their_log_probs(name, theirs, TURNS[:reply], TURNS[reply])
        torch.testing.assert_close(row[: len(expected)], expected, atol=2e-3, rtol=0)
        assert not row[len(expected) :].any()


@pytest.mark.parametrize(
    "name", ["sentence-transformers/all-MiniLM-L6-v2", "FacebookAI/roberta-base"]
)
@torch.no_grad()
def test_an_encoder(name):
    model, theirs, tokenizer = started("coarse_discriminator", name)
    turns, rows = Turns.from_episodes([tokenizer.to_ids(TURNS)], tokenizer), np.arange(4)
    inputs = transformers.AutoTokenizer.from_pretrained(name)(
        TURNS, padding=True, return_tensors="pt"
    )
    expected = theirs(**inputs).last_hidden_state[inputs.attention_mask.bool()]
    found = model.encoder(turns.joined(rows, rows + 1)).states
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("family", ["bart", "t5", "llama"])
@torch.no_grad()
def test_steps_through_reordered_beams_give_what_one_pass_gives(tiny, family):
    model, _, tokenizer = started("no_visual", tiny / family)
    backbone = model.backbone
    encoded = backbone.encode(**batch_of(tokenizer)["net_input"])
    state = backbone.begin(encoded)
    backbone.step(state, torch.full((3, 1), backbone.start))
    backbone.reorder(state, None, torch.zeros(3, 2, dtype=torch.long))
    backbone.step(state, torch.tensor([[10, 11], [12, 13], [14, 15]]))
    backbone.reorder(state, torch.tensor([2, 1]), torch.tensor([[1, 0], [1, 1]]))
    found = backbone.step(state, torch.tensor([[20, 21], [22, 23]])).log_softmax(1)[:, 30]

    replies = torch.tensor([[15, 20, 30], [14, 21, 30], [13, 22, 30], [13, 23, 30]])
    expected = backbone.log_probs(encoded.select(torch.tensor([2, 2, 1, 1])), replies)[:, 2]
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", ["bart", "t5", "llama"])
def test_int8_reaches_every_linear_layer(tiny, family):
    model, _, _ = started("no_visual", tiny / family)
    pack_weights(model, "int8")
    layers = [part for part in model.modules() if isinstance(part, torch.nn.Linear)]
    assert len(layers) > 4 and all(getattr(layer, "packed", None) for layer in layers)


@pytest.mark.parametrize("family", ["bart", "t5", "llama", "bert"])
def test_typed_special_tokens_neither_end_a_turn_nor_pad_it(tiny, family):
    _, _, tokenizer = started(
        "coarse_discriminator" if family == "bert" else "no_visual", tiny / family
    )
    symbols = tokenizer.vocabulary.symbols
    (ids,) = tokenizer.to_ids([f"a{symbols[tokenizer.eos]} {symbols[tokenizer.pad]} b"])
    assert ids.count(tokenizer.eos) == 1 and tokenizer.pad not in ids


@torch.no_grad()
def test_no_image_changes_the_output_at_first(tiny):
    model, _, tokenizer = started("coarse_visual", tiny / "bart")
    source = batch_of(tokenizer)["net_input"]
    one, other = (model(**source | {"images": {"features": torch.rand(4, 6)}})[0] for _ in "ab")
    assert torch.equal(one, other)


def test_images_start_unseen_and_a_step_moves_their_projection_ten_times_as_far(tiny):
    model, _, tokenizer = started("coarse_visual", tiny / "bart")
    batch, backbone = batch_of(tokenizer), model.backbone
    source = batch["net_input"] | {"image_index": torch.zeros(3, 4, dtype=torch.long)}
    image, other = torch.tensor([[[1.0, -1] * 3], [[1.0] * 6]])

    def loss(features):
        encoded = backbone.encode(**source | {"images": {"features": features}})
        return -backbone.log_probs(encoded, batch["target"]).sum()

    assert loss(image) == loss(other)
    loss(image).backward()
    torch.optim.Adam(model.parameters(), 1e-4, eps=1e-20).step()
    moved = model.encoder.fusion.feature_projection(image).abs()
    torch.testing.assert_close(moved, torch.full_like(moved, 10 * 1e-4 * 6))
