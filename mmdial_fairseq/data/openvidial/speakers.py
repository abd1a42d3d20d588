"""Who says each turn: `SPLIT.speakers.txt`, with a name for each position or a blank line."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np

from mmdial_fairseq.data.manifest import Manifest
from mmdial_fairseq.text.keys import key_of

SPEAKERS = ".speakers.txt"
# A model learns a vector for so many names, each with at least so many turns in train.
MOST_NAMES, LEAST_TURNS = 1000, 10


def load_speakers(manifest: Manifest, split: str) -> list[str] | None:
    if not manifest.split(split).counts.get("speakers"):
        return None
    name = manifest.split_name(split) + SPEAKERS
    manifest.verify(name)
    return (manifest.directory / name).read_text(encoding="utf-8").split("\n")[:-1]


def speaker_keys(names: Sequence[str]) -> np.ndarray:
    return np.fromiter(map(cache(key_of), names), np.int64, len(names))


def commonest(names: Sequence[str], least: int = LEAST_TURNS) -> list[str]:
    """The names that a model learns, the commonest first, each in its commonest spelling."""
    spellings: dict[int, str] = {}
    turns: Counter[str] = Counter()
    for name, count in Counter(filter(None, names)).most_common():
        turns[spellings.setdefault(key_of(name), name)] += count
    return [name for name, count in turns.most_common(MOST_NAMES) if count >= least]


def split_names(flag: str) -> list[str]:
    """Those of `--reply-as NAME[,NAME]`, and the whole, since a name may have a comma."""
    return [name for name in dict.fromkeys(map(str.strip, [*flag.split(","), flag])) if name]
