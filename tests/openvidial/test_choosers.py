"""Choosing among a few candidates, against fairseq's strategies over the whole vocabulary."""

import math

import pytest
import torch
from fairseq import search as strategies
from hypothesis import given
from hypothesis import strategies as st

from mmdial_fairseq.search.choosers import Step, chooser_for
from tests.openvidial.helpers import random_replies
from tests.openvidial.test_search import model_that_ends, searching, tokens_of
from tests.symbols import numbered_words

DIVERSE = st.one_of(
    st.tuples(
        st.just(strategies.DiverseBeamSearch),
        st.sampled_from([1, 2, 3, 6]),
        st.sampled_from([0.3, 5, -1]),
    ),
    st.tuples(st.just(strategies.DiverseSiblingsSearch), st.sampled_from([0.2, 3])),
)


@given(strategy=DIVERSE, seed=st.integers(0, 99), ngram=st.sampled_from([0, 2]))
def test_diverse_searches_find_what_fairseqs_strategies_do(strategy, seed, ngram):
    model, batch = model_that_ends(seed=seed), random_replies(seed).collater(range(6))
    kind, *arguments = strategy
    options = {"beam_size": 6, "max_len_b": 7, "no_repeat_ngram_size": ngram}
    # A subclass is not known to us, so its own `step` is called.
    ours, stock = (
        searching([model], each, *arguments, **options).generate(None, batch)
        for each in (kind, type("Stock", (kind,), {}))
    )
    assert tokens_of(ours) == tokens_of(stock)


@pytest.mark.parametrize(
    ("size", "spread", "k", "p"),
    [
        (600, 1, -1, -1),
        (601, 2, 7, -1),
        (50, 1, 99, -1),
        (600, 3, -1, 0.8),
        (600, 0.5, -1, 0.5),  # a nucleus of some 200 tokens
        (600, 1, -1, 1),
    ],
)
def test_each_token_is_drawn_as_often_as_its_definition_says(size, spread, k, p):
    torch.manual_seed(0)
    logits, rows, beams = spread * torch.randn(size), 400, 25
    normalizer, logits[5] = logits.logsumexp(0), -math.inf  # as the rules leave them
    probs, order = (logits - normalizer).double().exp().sort(descending=True)
    count = k if k > 0 else int((probs.cumsum(0) < p).sum()) + 1 if p > 0 else size
    expected = probs[:count] / probs[:count].sum() * rows * beams

    chooser = chooser_for(strategies.Sampling(numbered_words().dictionary, k, p), beams)
    inputs = logits.repeat(rows, 1, 1), normalizer.repeat(rows, 1), torch.zeros(rows, 1).numpy()
    words = torch.from_numpy(chooser.choose(Step(*inputs, None, None)).words)
    drawn = words.flatten().bincount(minlength=size)[order]
    assert drawn[count:].sum() == drawn[-1] == 0
    assert ((drawn[:count] - expected).abs() < 5 * (expected + 1).sqrt()).all()
    assert (drawn[:count] - expected).cumsum(0).abs().max() < 2 * (rows * beams) ** 0.5
