"""Time `mmdial score` and `mmdial tune` on 50,000 replies of 5 hypotheses, and on a tenth of that.

The text is generated, and almost no two hypotheses are alike, which is the slow case. The peer is
the same table from sacremoses, sacrebleu and rouge-score called directly, with no intervals.

    python -m benchmarks.scale_scoring
"""

import json
import shlex
import tempfile
import time
from pathlib import Path

import numpy as np
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu.metrics import BLEU
from sacremoses import MosesTokenizer

from benchmarks.harness import Row, command, report

HYPOTHESES = 5
EPISODE_LENGTH = 13
ALLOWED_RATE = 50_000 / 30  # replies a second


def make_records(replies: int) -> list[dict]:
    """N-best lists over sentences of 8 words on average, from a Zipf vocabulary of 30,000."""
    random = np.random.default_rng(0)
    letters = random.choice(list("aeioubcdglmnprst"), (30_000, 7))
    words = ["".join(word[: 2 + n % 6]) for n, word in enumerate(letters)]
    words[3:7] = ["I'm", "don't", "well,", "Mr."]

    def sentence() -> str:
        ranks = random.zipf(1.2, 1 + random.poisson(7)) % len(words)
        return " ".join(words[rank] for rank in ranks).capitalize() + "...?!"[ranks[0] % 5]

    def hypothesis() -> dict:
        terms = zip(("score", "forward", "backward", "visual"), -random.random(4), strict=True)
        return {"text": sentence(), **dict(terms)}

    turns = [sentence() for _ in range(replies + 5)]
    return [
        {
            "id": id,
            "episode": id // EPISODE_LENGTH,
            "context": turns[id : id + 5],
            "reference": turns[id + 5],
            "hypotheses": [hypothesis() for _ in range(HYPOTHESES)],
        }
        for id in range(replies)
    ]


def time_peer(records: list[dict]) -> float:
    """BLEU and ROUGE for the system and the baseline, leaving out start-up, reading and Dist."""
    moses = MosesTokenizer("en")
    rouge = RougeScorer(["rouge1", "rouge2", "rouge4"], use_stemmer=True)
    start = time.perf_counter()
    references = [record["reference"] for record in records]
    reference_tokens = [moses.tokenize(text, return_str=True) for text in references]
    for replies in (
        [record["hypotheses"][0]["text"] for record in records],
        [record["context"][-1] for record in records],
    ):
        tokens = [moses.tokenize(text, return_str=True) for text in replies]
        for order in (1, 2, 4):
            bleu = BLEU(tokenize="none", smooth_method="none", max_ngram_order=order, force=True)
            bleu.corpus_score(tokens, [reference_tokens])
        list(map(rouge.score, references, replies))
    return time.perf_counter() - start


def measure(replies: int, path: Path) -> list[Row]:
    records = make_records(replies)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))

    def row(line: str, baseline_name: str, baseline: float) -> Row:
        finished = command(f"mmdial {line} {shlex.quote(str(path))}")
        work = f"mmdial {line}, {replies:,} replies: {finished.seconds:.1f} s"
        rate = replies / finished.seconds / 1000
        return Row(work, "", rate, "k/s", baseline_name, baseline / 1000, peak_gb=finished.peak_gb)

    return [
        row("score --intervals", "the libraries", replies / time_peer(records)),
        row("tune --min-dist2 0.01", "50,000 in 30 s", ALLOWED_RATE),
    ]


def rows() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        return [row for size in (5_000, 50_000) for row in measure(size, Path(folder, "n.jsonl"))]


if __name__ == "__main__":
    report(rows())
