"""The text metrics against sacrebleu, rouge-score and literal counting."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu.metrics import BLEU
from sacremoses import MosesTokenizer

from mmdial_fairseq.metrics.bleu import bleu, bleu_statistics
from mmdial_fairseq.metrics.ngrams import word_tokenizer
from mmdial_fairseq.metrics.text import CandidateMetrics

WORDS = ["no", "No", "no,", "I'm", "running", "runs", "Mr.", "cafe", "3,000", "<b>", "&", "so."]
sentences = st.lists(st.sampled_from(WORDS), max_size=9).map(" ".join)
corpora = st.lists(st.tuples(sentences, sentences), min_size=1, max_size=8)
MOSES = MosesTokenizer("en")
ROUGE = RougeScorer(["rouge1", "rouge2", "rouge4"], use_stemmer=True)


def oracle(hypotheses, references, pretokenized):
    def tokenized(texts):
        return [t if pretokenized else " ".join(MOSES.tokenize(t, escape=False)) for t in texts]

    scores = {}
    for n in (1, 2, 4):
        metric = BLEU(tokenize="none", smooth_method="none", max_ngram_order=n, force=True)
        scores[f"bleu{n}"] = metric.corpus_score(
            tokenized(hypotheses), [tokenized(references)]
        ).score
    rouge = list(map(ROUGE.score, references, hypotheses, strict=True))
    scores |= {key: np.mean([row[key].fmeasure for row in rouge]) for key in ROUGE.rouge_types}
    words = [text.split() for text in tokenized(hypotheses)]
    for n in (1, 2, 3, 4):
        ngrams = [tuple(w[i : i + n]) for w in words for i in range(len(w) - n + 1)]
        scores[f"dist{n}"] = len(set(ngrams)) / max(len(ngrams), 1)
    return scores | {"length": np.mean([len(w) for w in words])}


@given(corpora, st.booleans())
def test_every_metric_equals_its_oracle(pairs, pretokenized):
    hypotheses, references = zip(*pairs, strict=True)
    hypotheses, references = [*hypotheses, references[0]], [*references, references[0]]
    expected = oracle(hypotheses, references, pretokenized)
    candidates = CandidateMetrics(hypotheses, references, pretokenized=pretokenized)
    rows = np.arange(len(references))

    estimates = candidates.estimate(rows, np.zeros_like(rows))

    assert {key: e.value for key, e in estimates.items()} == pytest.approx(expected)
    del expected["length"]
    assert {key: candidates.score(key, rows) for key in expected} == pytest.approx(expected)


@given(corpora)
def test_bleu_statistics_add_up_over_batches(pairs):
    hypotheses, references = zip(*pairs, strict=True)
    batches = [slice(0, 2), slice(2, None)]  # the second may be empty
    rows = [bleu_statistics(hypotheses[b], references[b], pretokenized=False) for b in batches]

    score = bleu(np.concatenate(rows).sum(axis=0), order=2)

    assert score == pytest.approx(oracle(hypotheses, references, False)["bleu2"])


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"aBs1é.,'-  ", "Mr", "No", " a", "b "]), min_size=6).map("".join))
def test_words_are_moses_tokens(text):
    assert word_tokenizer(False)(text) == MOSES.tokenize(text, escape=False)


def test_western_letters_and_signs_are_split_as_moses_splits_them():
    signs = map(chr, [*range(0x20, 0x250), *range(0x2010, 0x2060), *range(0x2600, 0x2700)])
    for text in (f"a{sign}b {sign}\ufe0f" for sign in signs if not sign.isalpha()):
        assert word_tokenizer(False)(text) == MOSES.tokenize(text, escape=False)


def test_distinct_interval_has_the_spread_of_fresh_corpora():
    random = np.random.default_rng(0)
    corpora, replies = 150, 300
    texts = [" ".join(map(str, random.zipf(1.6, 6))) for _ in range(corpora * replies)]
    candidates = CandidateMetrics(texts, [""] * len(texts), pretokenized=True)
    rows = np.arange(len(texts)).reshape(corpora, replies)
    spread = np.std([candidates.score("dist2", corpus) for corpus in rows])

    estimate = candidates.estimate(rows[0], np.arange(replies) // 5)["dist2"]

    assert 0.8 < estimate.margin / (1.96 * spread) < 1.5
