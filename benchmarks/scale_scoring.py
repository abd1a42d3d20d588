"""Time `mmdial score` and `mmdial tune` on 50,000 replies of 5 hypotheses, and on a tenth of that.

The text is generated, and almost no two hypotheses are alike, which is the slow case. The peer is
the same table from sacremoses, sacrebleu and rouge-score called directly, with no intervals.

    python benchmarks/scale_scoring.py [--replies 50000]
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu.metrics import BLEU
from sacremoses import MosesTokenizer

from mmdial_fairseq.reports.tables import Table

HYPOTHESES = 5
EPISODE_LENGTH = 13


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


def time_command(*words: object) -> float:
    start = time.perf_counter()
    subprocess.run(["mmdial", *map(str, words)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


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


def measure(replies: int, path: Path) -> list[str]:
    records = make_records(replies)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    score, peer = time_command("score", path, "--intervals"), time_peer(records)
    tune, floored = time_command("tune", path), time_command("tune", path, "--min-dist2", 0.01)
    seconds = [f"{value:.1f} s" for value in (tune, floored, score, peer)]
    return [f"{replies:,}", *seconds, f"{peer / score:.1f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replies", type=int, default=50_000, help="the larger of the two sizes")
    replies = parser.parse_args().replies
    with tempfile.TemporaryDirectory() as folder:
        rows = [measure(size, Path(folder, "nbest.jsonl")) for size in (replies // 10, replies)]
    header = ["Replies", "tune", "tune --min-dist2", "score", "peer", "score vs peer"]
    print(Table(header, rows).render())


if __name__ == "__main__":
    main()
