"""Our search, against fairseq's generator and against a plain search written here."""

import math
from collections import Counter

import pytest
import torch
from fairseq import search as strategies
from fairseq.sequence_generator import SequenceGenerator
from fairseq.token_generation_constraints import pack_constraints
from hypothesis import given
from hypothesis import strategies as st

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.scoring.reranking import parse_weights
from mmdial_fairseq.search.beam import BeamSearch
from mmdial_fairseq.search.vocabulary import top_continuations
from tests.openvidial.helpers import random_replies, tiny_model
from tests.openvidial.stock import StockModel
from tests.symbols import EOS, PAD

ARCHS = st.sampled_from(["no_visual", "coarse_visual", "fine_visual"])
SETTINGS = {
    "beam_size": st.integers(1, 6),
    "max_len_b": st.integers(3, 12),
    "min_len": st.integers(0, 3),
    "len_penalty": st.sampled_from([0.5, 1, 2]),
    "normalize_scores": st.booleans(),
}


def model_that_ends(arch="no_visual", seed=0):
    model = tiny_model(arch, seed).requires_grad_(False)
    model.decoder.output.weight[EOS] *= 3  # so that replies end at different steps
    return model


def searching(models, strategy=strategies.BeamSearch, *arguments, **options):
    dictionary = models[0].metadata.tokenizer.dictionary
    return BeamSearch(models, dictionary, strategy(dictionary, *arguments), **options)


def tokens_of(lists):
    return [[h["tokens"].tolist() for h in found] for found in lists]


def next_log_probs(model, batch, row, prefixes):
    """From a whole pass over each prefix, with no cache."""
    encoded = model.encoder(**batch["net_input"]).select(torch.full((len(prefixes),), row))
    model.backbone.encode, tokens = lambda: encoded, torch.tensor([[EOS, *p] for p in prefixes])
    logits = model(tokens).logits[:, -1]
    del model.backbone.encode
    return logits.log_softmax(1).tolist()


def plain_search(model, batch, row, prefix, ngram, **flags):
    """One context, in lists: go on while a live beam beats the worst of the finished."""
    size, live, finished = flags["beam_size"], [(0.0, [])], []

    def normalized(total, words):
        return total / len(words) ** (flags["len_penalty"] if flags["normalize_scores"] else 0)

    def allowed(words, word):
        if len(words) == flags["max_len_b"]:
            return word == EOS
        if len(words) < len(prefix):
            return word == prefix[len(words)]
        longer = [*words, word]
        earlier = [longer[start : start + ngram] for start in range(len(longer) - ngram)]
        too_short = word == EOS and len(words) < flags["min_len"]
        return word != PAD and not too_short and not (ngram and longer[-ngram:] in earlier)

    while live:
        rows = next_log_probs(model, batch, row, [words for _, words in live])
        grown = [
            (total + log_prob, [*words, word])
            for (total, words), log_probs in zip(live, rows, strict=True)
            for word, log_prob in enumerate(log_probs)
            if allowed(words, word)
        ]
        grown.sort(reverse=True)
        finished += [(normalized(*each), each[1]) for each in grown[:size] if each[1][-1] == EOS]
        finished = sorted(finished, reverse=True)[:size]
        live = [each for each in grown if each[1][-1] != EOS][:size]
        if len(finished) == size and all(normalized(*each) <= finished[-1][0] for each in live):
            break
    return finished


@given(
    arch=ARCHS,
    seed=st.integers(0, 99),
    flags=st.fixed_dictionaries(SETTINGS),
    prefix_size=st.sampled_from([0, 0, 2, 4]),
    ngram=st.sampled_from([0, 0, 1, 2, 3]),
    strategy=st.sampled_from([(strategies.BeamSearch,), (strategies.DiverseSiblingsSearch, 0)]),
)
def test_the_search_is_the_plain_one(arch, seed, flags, prefix_size, ngram, strategy):
    model, batch = model_that_ends(arch, seed), random_replies(seed).collater(range(5))
    prefixes = batch["target"][:, :prefix_size]
    search = searching([model], *strategy, no_repeat_ngram_size=ngram, **flags)
    for row, found in enumerate(search.generate(None, batch, prefix_tokens=prefixes)):
        prefix = [word for word in prefixes[row].tolist() if word != PAD]
        scores, tokens = zip(*plain_search(model, batch, row, prefix, ngram, **flags), strict=True)
        assert tuple(tokens_of([found])[0]) == tokens
        assert [h["score"].item() for h in found] == pytest.approx(scores, abs=1e-4)


@given(
    archs=st.lists(ARCHS, min_size=1, max_size=2),
    seed=st.integers(0, 99),
    flags=st.fixed_dictionaries(
        SETTINGS
        | {"unk_penalty": st.sampled_from([0, 2]), "temperature": st.sampled_from([1, 0.7])}
    ),
)
def test_stopping_at_the_first_finds_what_fairseq_does(archs, seed, flags):
    models = [model_that_ends(arch, seed + number) for number, arch in enumerate(archs)]
    batch, ours = random_replies(seed).collater(range(8)), searching(models, stop="first", **flags)
    stock = SequenceGenerator([StockModel(m) for m in models], ours.dictionary, **flags)
    found, expected = ours.generate(models, batch), stock.generate(models, batch)
    assert tokens_of(found) == tokens_of(expected)
    for key in ("score", "positional_scores"):
        values = ([[h[key] for h in each] for each in lists] for lists in (found, expected))
        torch.testing.assert_close(*values, atol=1e-4, rtol=0)


OTHER_SEARCHES = {
    "plain": (strategies.BeamSearch,),
    "diverse": (strategies.DiverseBeamSearch, 2, 0.5),
    "siblings": (strategies.DiverseSiblingsSearch, 0.5),
    "sampling": (strategies.Sampling,),
    "top-p": (strategies.Sampling, -1, 0.5),
}


@pytest.mark.parametrize("kind", OTHER_SEARCHES)
def test_each_hypothesis_ends_once_and_scores_as_its_tokens_do_in_a_full_pass(kind):
    model, batch = model_that_ends("fine_visual", 4), random_replies().collater(range(17))
    search = searching([model], *OTHER_SEARCHES[kind], beam_size=4, max_len_b=9)
    lists, encoded = search.generate(None, batch), model.encoder(**batch["net_input"])
    assert len({len(h["tokens"]) for found in lists for h in found}) > 2
    for row, found in enumerate(lists):
        assert len(found) == 4
        for hypothesis in found:
            tokens = hypothesis["tokens"]
            assert (tokens == EOS).nonzero().tolist() == [[len(tokens) - 1]]
            (full,) = model.backbone.log_probs(encoded.select(torch.tensor([row])), tokens[None])
            torch.testing.assert_close(hypothesis["positional_scores"], full, atol=1e-4, rtol=0)
            assert hypothesis["score"].item() == pytest.approx(full.mean().item(), abs=1e-4)


def test_going_on_finds_better_replies_than_stopping_at_the_first():
    model, batch = model_that_ends(seed=4), random_replies().collater(range(17))
    best, first = (
        searching([model], beam_size=4, max_len_b=12, stop=stop) for stop in ("best", "first")
    )
    gains = [
        a[0]["score"] - b[0]["score"]
        for a, b in zip(best.generate(None, batch), first.generate(None, batch), strict=True)
    ]
    assert max(gains) > 0.05
    assert min(gains) >= 0


def test_diverse_groups_with_no_penalty_are_each_a_greedy_search():
    model, batch = model_that_ends(seed=4), random_replies().collater(range(17))
    greedy = searching([model], beam_size=1, max_len_b=9, stop="first").generate(None, batch)
    diverse = searching([model], strategies.DiverseBeamSearch, 3, 0, beam_size=3, max_len_b=9)
    assert tokens_of(diverse.generate(None, batch)) == [3 * each for each in tokens_of(greedy)]


def test_samples_are_drawn_as_often_as_the_model_says():
    model, batch = model_that_ends(seed=4), random_replies().collater([3] * 300)
    search = searching([model], strategies.Sampling, beam_size=10, min_len=0, max_len_b=3)
    drawn = Counter(tuple(t) for each in tokens_of(search.generate(None, batch)) for t in each)
    (first,) = next_log_probs(model, batch, 0, [[]])
    word = max(range(4, 40), key=first.__getitem__)
    (second,) = next_log_probs(model, batch, 0, [[word]])
    for share, expected in [
        (drawn[EOS,], first[EOS]),
        (drawn[word, EOS], first[word] + second[EOS]),
        (sum(count for tokens, count in drawn.items() if tokens[0] == word), first[word]),
    ]:
        assert share == pytest.approx(3000 * math.exp(expected), abs=4 * (share + 4) ** 0.5)


def test_constraints_are_met_or_refused():
    model, batch = model_that_ends(seed=4), random_replies().collater(range(3))
    wanted = [[7, 9], [30], [11, 12, 13]]
    constraints = pack_constraints([[torch.tensor(words)] for words in wanted])
    search = searching([model], strategies.LexicallyConstrainedBeamSearch, "ordered", max_len_b=9)
    lists = tokens_of(search.generate(None, batch, constraints=constraints))
    for words, found in zip(wanted, lists, strict=True):
        assert all(bytes(words) in bytes(tokens) for tokens in found)
    search.max_len_b = 2
    with pytest.raises(InputError, match="constraints do not fit"):
        search.generate(None, batch, constraints=constraints)


@pytest.mark.parametrize("flags", [{"max_len_a": 0.5, "max_len_b": 1}, {"match_source_len": True}])
def test_a_limit_on_length_follows_each_context_and_not_its_batch(flags):
    replies, search = random_replies(), searching([tiny_model("no_visual")], **flags)
    alone = [search.generate(None, replies.collater([index]))[0] for index in range(1, 5)]
    assert tokens_of(search.generate(None, replies.collater(range(1, 5)))) == tokens_of(alone)
    assert len({len(found[0]["tokens"]) for found in alone}) > 1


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
        ("2,-1,1", True, 1, [0.5, -0.25, 0.25]),
        ("3,1", True, 0, [0.75, 0.25, 0]),
        ("3,1", False, 1, [0.75, 0, 0.25]),
        ("nan,1,1", True, 1, "finite"),
        ("0,0,0", True, 1, "must not be 0"),
    ],
)
def test_weights(text, backward, discriminators, expected):
    present = [backward, *([True] * discriminators or [False])]
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            parse_weights(text, present)
    else:
        assert parse_weights(text, present) == expected
