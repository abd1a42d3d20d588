"""What `mmdial check` says of an OpenViDial directory, ours or the authors'."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from mmdial_fairseq.data.manifest import Manifest
from mmdial_fairseq.data.openvidial.directory import by_position, load_turns
from mmdial_fairseq.data.openvidial.speakers import commonest, load_speakers
from mmdial_fairseq.data.openvidial.turns import Turns
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.prepare.check import SHARED_SHOWN, RowStatistics, describe_lengths
from mmdial_fairseq.prepare.features import require_alike
from mmdial_fairseq.text.terminal import printable


def report(manifest: Manifest, *, everything: bool) -> Iterator[str]:
    yield f"vocabulary: {len(manifest.vocabulary):,} symbols ({manifest.vocabulary.tokenizer})"
    texts = {}
    rows: defaultdict[str, dict[str, set[bytes]]] = defaultdict(dict)  # input -> split -> digests
    for name, split in manifest.splits.items():
        turns = texts[name] = load_turns(manifest, name)
        sizes = turns.lengths() - 1
        unknown = np.count_nonzero(turns.values == turns.tokenizer.unk) / max(1, int(sizes.sum()))
        yield f"{name}: {len(turns):,} turns in {len(turns.episode_sizes):,} episodes"
        yield "  " + describe_lengths("turns an episode", turns.episode_sizes)
        yield "  " + describe_lengths("tokens a turn", sizes)
        yield f"  blank turns: {np.count_nonzero(sizes == 0):,}; unknown words: {unknown:.2%}"
        if speakers := load_speakers(manifest, name):
            leading = printable(", ".join(commonest(speakers, 1)[:6]))
            yield f"  speakers: {split.counts['speakers']:,}, led by {leading}"
        for fault in split.faults.values():
            raise InputError(fault)
        for feature_set, files in split.features.items():
            for kind, file in files.items():
                found = RowStatistics.of(file, everything=everything)
                rows[label := f"{kind} ({feature_set})"][name] = found.digests
                yield f"  {label}: {found}"
            by_position(manifest, name, files, turns)
    require_alike(manifest.splits)
    for label, digests in rows.items():
        for one, other in itertools.combinations(digests, 2):
            if shared := len(digests[one] & digests[other]):
                yield f"rows of {label} in both {one} and {other}: {shared:,}"
    yield from _shared_episodes(texts)


def _shared_episodes(texts: dict[str, Turns]) -> Iterator[str]:
    """Real corpora repeat short exchanges, so this is no fault. The longest are named."""
    episodes = {name: _episodes(turns) for name, turns in texts.items()}
    for one, other in itertools.combinations(texts, 2):
        shared = [digest for digest in episodes[one] if digest in episodes[other]]
        shared.sort(key=lambda digest: -len(episodes[one][digest]))
        yield f"episodes in both {one} and {other}: {len(shared):,}"
        for digest in shared[:SHARED_SHOWN]:
            here, there = episodes[one][digest], episodes[other][digest]
            opening = texts[one].text(here[0])
            yield (
                f"  {len(here):,} turns, from line {texts[one].ids[here[0]] + 1} of {one} and "
                f'line {texts[other].ids[there[0]] + 1} of {other}: "{opening[:60]}"'
            )


def _episodes(turns: Turns) -> dict[bytes, range]:
    """The positions of each episode with a reply, by its text. Single turns coincide by chance."""
    episodes: dict[bytes, range] = {}
    for start, end in itertools.pairwise([0, *np.cumsum(turns.episode_sizes).tolist()]):
        if end - start > 1:
            tokens = turns.values[turns.offsets[start] : turns.offsets[end]]
            episodes.setdefault(hashlib.blake2b(tokens.tobytes()).digest(), range(start, end))
    return episodes
