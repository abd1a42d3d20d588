"""Generated dialogs with OpenViDial's statistics: turns of 8.6 tokens, episodes of 14 turns."""

import json
from pathlib import Path

import numpy as np

FEATURES, OBJECTS = (1000,), (20, 2048)


def write_text(
    raw: Path, split: str, turns: int, *, words: int = 14_000, episode: int = 14
) -> None:
    """Made-up words with Zipf's frequencies, in turns of log-normal length."""
    spelling = np.random.default_rng(0)
    letters = np.array(list("etaoinshrdlucmfwypvbgk"))
    lexicon = np.array(
        ["".join(spelling.choice(letters, spelling.integers(4, 10))) for _ in range(words)], object
    )
    rng = np.random.default_rng(list(split.encode()))
    frequencies = 1 / np.arange(3, words + 3)
    raw.mkdir(parents=True, exist_ok=True)
    with (raw / f"{split}.origin.txt").open("w") as file:
        for start in range(0, turns, 100_000):
            lengths = rng.lognormal(2.0, 0.5, min(100_000, turns - start)).round().clip(1, 40)
            ends = lengths.astype(int).cumsum()
            text = lexicon[rng.choice(words, ends[-1], p=frequencies / frequencies.sum())].tolist()
            file.writelines(
                " ".join(text[begin:end]) + "\n"
                for begin, end in zip([0, *ends], ends, strict=False)
            )
    cuts = np.cumsum(rng.integers(2, 2 * episode - 1, turns // 2))
    episodes = np.split(np.arange(turns), cuts[cuts < turns])
    (raw / f"{split}.dialogue.jsonl").write_text(
        "".join(f"{json.dumps(e.tolist())}\n" for e in episodes)
    )


def write_features(raw: Path, split: str, turns: int, *, sparse: bool = False) -> None:
    """float32 at the authors' sizes. A sparse file takes no disk: all but one image are missing."""
    for kind, shape in {"features": FEATURES, "objects": OBJECTS}.items():
        path = raw / f"{split}.{kind}.npy"
        array = np.lib.format.open_memmap(path, "w+", np.float32, (turns, *shape))
        rng = np.random.default_rng(list(split.encode()))
        rng.random(out=array[:1] if sparse else array, dtype=np.float32)
