"""Text in any writing system, through the tokenizers and the metrics."""

import json
import unicodedata
from types import SimpleNamespace

import pytest
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu.metrics import BLEU

from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.data.manifest import Manifest
from mmdial_fairseq.data.visdial.corpus import Corpus
from mmdial_fairseq.data.visdial.dialogs import as_question
from mmdial_fairseq.metrics.ngrams import stem_tokenizer, word_tokenizer
from mmdial_fairseq.metrics.text import rouge_scores
from mmdial_fairseq.text.terminal import printable
from mmdial_fairseq.text.tokenizers import Tokenizer, tokenize
from tests.commands import ROOT, run
from tests.visdial.uneven import TINY, WORDS, make_dialogs, prepare

STORED = ROOT / "tests/stored/visdial"

# "|" stands between tokens that are written together.
SENTENCES = {
    "Russian": "Привет|, у меня 2 кошки|…",
    "Greek": "Καλημέρα|, τι κάνεις σήμερα|!",
    "Spanish": "¡|Qué niño tan pequeño|!",
    "Vietnamese": "Tôi rất khỏe|, cảm ơn",
    "Arabic": "مَرْحَبًا|، أنا بخير اليوم",
    "Persian": "من می\u200cخواهم به خانه بروم",
    "Hindi": "नमस्ते|, मैं ठीक हूँ|।",
    "Sinhala": "මම ශ්\u200dරී ලංකාවේ සිටිමි",
    "Chinese": "你|好|，|我|有|32|只|cat|。",
    "Japanese": "コ|ー|ヒ|ー|が|好|き|で|す|。",
    "Korean": "안|녕|, 잘 지|내",
    "Thai": "ส|วั|ส|ดี|ค|รั|บ",
    "Khmer": "ខ្|ញុំ|សុ|ខ|ស|ប្|បា|យ",
}
TEXTS = [marked.replace("|", "") for marked in SENTENCES.values()]
TOKENS = [marked.replace("|", " ").split() for marked in SENTENCES.values()]


def words_of(tokens):
    return [token.casefold() for token in tokens if token[0].isalnum()]


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize(("text", "tokens"), list(zip(TEXTS, TOKENS, strict=True)), ids=SENTENCES)
def test_every_tokenizer_finds_the_words(text, tokens, form):
    text = unicodedata.normalize(form, text)
    tokens = [unicodedata.normalize("NFC", token) for token in tokens]
    assert word_tokenizer(False)(text) == tokens
    assert stem_tokenizer()(text) == words_of(tokens)
    assert tokenize(text) == [token.lower() for token in tokens]
    assert printable(text) == text


def test_scores_are_those_of_sacrebleu_and_rouge_score_on_the_words(tmp_path):
    shortened = [marked.replace(" ", " |").split("|")[:-2] for marked in SENTENCES.values()]
    (tmp_path / "hyp").write_text("\n".join(map("".join, shortened)), "utf-8")
    (tmp_path / "ref").write_text("\n".join(TEXTS), "utf-8")
    hypotheses = [" ".join(tokens[:-2]) for tokens in TOKENS]
    references = list(map(" ".join, TOKENS))

    printed = run("mmdial score --json --hyp", tmp_path / "hyp", "--ref", tmp_path / "ref").out

    scores = json.loads(printed)
    bleu = BLEU(tokenize="none", smooth_method="none").corpus_score(hypotheses, [references])
    assert scores["bleu4"] == pytest.approx(bleu.score, abs=1e-3)
    by_spaces = SimpleNamespace(tokenize=lambda text: words_of(text.split()))
    pairs = map(
        RougeScorer(["rouge2"], tokenizer=by_spaces).score, references, hypotheses, strict=True
    )
    rouge = sum(pair["rouge2"].fmeasure for pair in pairs) / len(TEXTS)
    assert scores["rouge2"] == pytest.approx(rouge, abs=1e-4)


def test_rouge_is_one_for_the_same_text_and_low_for_a_shared_digit():
    assert rouge_scores(TEXTS, TEXTS).min() == 1
    assert rouge_scores(["У меня 2 кошки"], ["Купил 2 новых стола"])[0, 0] == 0.25


@pytest.mark.parametrize("question", ["是猫吗", "是猫吗？", "是猫吗؟"])
def test_a_question_ends_in_one_mark(question):
    assert tokenize(as_question(question)) == ["是", "猫", "吗", "?"]


def test_prepared_turns_come_back_as_they_were_written(tmp_path):
    (tmp_path / "train.origin.txt").write_text("\n".join(TEXTS[::2]), "utf-8")
    (tmp_path / "train.dialogue.jsonl").write_text(json.dumps(list(range(len(TEXTS[::2])))))
    run("mmdial prepare openvidial", tmp_path, tmp_path / "data")
    tokenizer = Tokenizer.of(Manifest.load(tmp_path / "data").vocabulary)
    assert list(map(tokenizer.to_text, tokenizer.to_ids(TEXTS))) == TEXTS


def in_chinese(dialogs):
    """Each word becomes a character, and the spaces go."""
    characters = dict(zip(WORDS, "一大猫狗是近不红这对", strict=True))

    def translate(text):
        return "".join(characters[word] for word in text.split())

    for dialog in dialogs:
        dialog["caption"] = translate(dialog["caption"])
        dialog["captions"] = list(map(translate, dialog["captions"]))
        for turn in dialog["rounds"]:
            turn |= {key: translate(turn[key]) for key in ("question", "answer")}
            turn["options"] = list(map(translate, turn["options"]))
    return dialogs


def sentences_of(data, split):
    corpus, symbols = Corpus.load(data / f"{split}.dialogs"), Manifest.load(data).vocabulary.symbols
    return {
        text: [symbols[token] for token in corpus.tokens[sentence]]
        for sentence, text in enumerate(corpus.dialogs.texts())
    }


def test_chinese_dialogs_are_read_by_character_and_to_their_end(tmp_path):
    data = prepare(tmp_path, in_chinese(make_dialogs()), elmo=None, min_count=5)
    prepare(tmp_path, in_chinese(make_dialogs(seed=1)), "valid", elmo=None)
    sentences = sentences_of(data, "valid")
    assert sentences == {text: list(text) for text in sentences}

    flags = "--arch dualvd --batch-size 3 --max-update 1 --disable-validation --save-dir"
    run("fairseq-train", data, TINY, flags, tmp_path)
    metadata = Metadata.read(tmp_path / "checkpoint_last.pt")
    assert metadata.vocabulary == Manifest.load(data).vocabulary
    assert metadata.settings["max_sentence_len"] >= max(map(len, sentences)) > 20


@pytest.mark.parametrize("source", ["data", "dualvd.pt"])
def test_a_stored_vocabulary_splits_new_text_as_it_was_trained_to(tmp_path, source):
    dialogs = make_dialogs()
    dialogs[0]["caption"] = "a cat… 红猫"
    data = prepare(tmp_path, dialogs, "valid", tokenizer_from=STORED / source)
    assert sentences_of(data, "valid")["a cat… 红猫"] == ["a", "<unk>", "<unk>"]


def test_a_directory_keeps_its_tokenizer_until_it_is_overwritten(tmp_path):
    dialogs = make_dialogs()
    dialogs[0]["caption"] = "a cat… 红猫"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mmdial_fairseq.prepare.visdial.split.ANY_SCRIPT", "words")
        data = prepare(tmp_path, dialogs)

    prepare(tmp_path, dialogs, feature_set="other")
    assert sentences_of(data, "train")["a cat… 红猫"] == ["a", "cat…", "红猫"]
    prepare(tmp_path, dialogs, overwrite=True)
    assert sentences_of(data, "train")["a cat… 红猫"] == ["a", "cat", "…", "红", "猫"]
