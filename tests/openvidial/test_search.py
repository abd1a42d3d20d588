import pytest
import torch
from fairseq.sequence_generator import SequenceGenerator
from hypothesis import given
from hypothesis import strategies as st

from mmdial_fairseq.data.vocabulary import EOS
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.generation.beam import BeamSearch, top_continuations
from mmdial_fairseq.generation.mutual_information import parse_weights
from mmdial_fairseq.generation.stock import StockModel
from tests.openvidial.helpers import random_replies, tiny_model

SETTINGS = st.fixed_dictionaries(
    {
        "beam_size": st.integers(1, 6),
        "max_len_b": st.integers(3, 12),
        "max_len_a": st.sampled_from([0, 0.2]),
        "min_len": st.integers(0, 3),
        "len_penalty": st.sampled_from([0.5, 1, 2]),
        "normalize_scores": st.booleans(),
        "unk_penalty": st.sampled_from([0, 2]),
        "temperature": st.sampled_from([1, 0.7]),
    }
)


@given(
    archs=st.lists(
        st.sampled_from(["no_visual", "coarse_visual", "fine_visual"]), min_size=1, max_size=2
    ),
    seed=st.integers(0, 99),
    options=SETTINGS,
)
@torch.no_grad()
def test_our_beam_search_finds_what_fairseqs_does(archs, seed, options):
    models = [tiny_model(arch, seed + number) for number, arch in enumerate(archs)]
    for model in models:
        model.decoder.output.weight[EOS] *= 3  # so that sentences end at different steps
    batch = random_replies(seed).collater(range(8))
    stock = SequenceGenerator(
        [StockModel(m) for m in models], models[0].card.vocabulary.dictionary, **options
    )
    ours, theirs = (
        BeamSearch(models, stock).search(batch["net_input"]),
        stock.generate(models, batch),
    )
    for found, expected in zip(ours, theirs, strict=True):
        assert [h["tokens"].tolist() for h in found] == [h["tokens"].tolist() for h in expected]
        for key in ("score", "positional_scores"):
            torch.testing.assert_close(
                [h[key] for h in found], [h[key] for h in expected], atol=1e-4, rtol=0
            )


@torch.no_grad()
def test_each_beam_scores_as_its_own_tokens_do_in_a_full_pass():
    model, batch = tiny_model("fine_visual", 4), random_replies().collater(range(17))
    model.decoder.output.weight[EOS] *= 3
    stock = SequenceGenerator([StockModel(model)], model.card.vocabulary.dictionary, 4, max_len_b=9)
    lists, encoded = (
        BeamSearch([model], stock).search(batch["net_input"]),
        model.encoder(**batch["net_input"]),
    )
    assert len({max(len(h["tokens"]) for h in found) for found in lists}) > 2
    for row, found in enumerate(lists):
        for hypothesis in found:
            full = model.log_probs(encoded.select(torch.tensor([row])), hypothesis["tokens"][None])
            torch.testing.assert_close(hypothesis["positional_scores"], full[0], atol=1e-4, rtol=0)


@given(
    size=st.sampled_from([13, 64, 97, 640, 3000]), beams=st.integers(1, 6), seed=st.integers(0, 99)
)
def test_the_top_of_the_best_blocks_is_the_top_of_all(size, beams, seed):
    torch.manual_seed(seed)
    log_probs, totals = torch.randn(3, beams, size), torch.randn(3, beams)
    best, parents, tokens = top_continuations(log_probs, totals, 2 * beams)
    expected = (log_probs + totals[..., None]).flatten(1).topk(2 * beams)
    assert torch.equal(best, expected.values)
    assert torch.equal(parents * size + tokens, expected.indices)


@pytest.mark.parametrize(
    ("text", "backward", "discriminators", "expected"),
    [
        ("2, 1, 1", True, 1, [0.5, 0.25, 0.25]),
        ("1,0,0", False, 0, [1, 0, 0]),
        (None, False, 1, [0.5, 0, 0.5]),
        ("1,0,1,2", False, 2, [0.25, 0, 0.25, 0.5]),
        ("1,1,0", False, 0, "--backward-model"),
        ("1,0,1", True, 0, "--discriminator"),
        ("1,1,1", True, 2, "expected 4"),
        ("a,b,c", True, 1, "expected 3"),
        ("1,-1,1", True, 1, "negative"),
        ("nan,1,1", True, 1, "negative"),
        ("0,0,0", True, 1, "above 0"),
    ],
)
def test_weights(text, backward, discriminators, expected):
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            parse_weights(text, backward=backward, discriminators=discriminators)
    else:
        assert parse_weights(text, backward=backward, discriminators=discriminators) == expected
