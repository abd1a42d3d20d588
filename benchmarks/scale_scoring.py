"""Time `mmdial score` and `mmdial tune` on 50,000 replies of 5 hypotheses, and on a tenth of that.

The text is generated, and almost no two hypotheses are alike, which is the slow case.

    python -m benchmarks.scale_scoring
"""

import json
import shlex
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, command, report

HYPOTHESES = 5
EPISODE_LENGTH = 13
ALLOWED_SECONDS = 30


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


def measure(replies: int, path: Path) -> list[Row]:
    records = make_records(replies)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))

    file, thousands = shlex.quote(str(path)), replies / 1000

    def row(line: str, baseline_name: str, baseline_seconds: float) -> Row:
        ours = command(f"mmdial {line} {file}")
        work = f"mmdial {line}, {replies:,} replies: {ours.seconds:.1f} s"
        rate, baseline = thousands / ours.seconds, thousands / baseline_seconds
        return Row(work, "", rate, "k/s", baseline_name, baseline, peak_gb=ours.peak_gb)

    peer = command(f"python -m benchmarks.scoring_libraries {file}")
    return [
        row("score --intervals", "the libraries", peer.seconds),
        row("tune --min-dist2 0.01", f"in {ALLOWED_SECONDS} s", ALLOWED_SECONDS),
    ]


def rows() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        return [row for size in (5_000, 50_000) for row in measure(size, Path(folder, "n.jsonl"))]


if __name__ == "__main__":
    report(rows())
