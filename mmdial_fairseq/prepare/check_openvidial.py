"""What `mmdial check` says of an OpenViDial directory, ours or the authors'."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from mmdial_fairseq.data.manifest import Manifest
from mmdial_fairseq.data.openvidial.directory import load_turns
from mmdial_fairseq.data.openvidial.turns import Turns
from mmdial_fairseq.data.vocabulary import UNK
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.prepare.check import Survey, describe_lengths
from mmdial_fairseq.prepare.openvidial.visual import require_alike


def report(manifest: Manifest, *, everything: bool) -> Iterator[str]:
    yield f"vocabulary: {len(manifest.vocabulary):,} symbols ({manifest.vocabulary.tokenizer})"
    episodes = {}
    rows: defaultdict[str, dict[str, set[bytes]]] = defaultdict(dict)  # input -> split -> digests
    for name, split in manifest.splits.items():
        turns = load_turns(manifest, name)
        episodes[name] = _fingerprints(turns)
        unknown = np.count_nonzero(turns.tokens == UNK) / max(1, len(turns.tokens) - len(turns))
        yield f"{name}: {len(turns):,} turns in {len(turns.episode_sizes):,} episodes"
        yield "  " + describe_lengths("turns an episode", turns.episode_sizes)
        yield "  " + describe_lengths("tokens a turn", turns.sizes - 1)
        yield f"  blank turns: {np.count_nonzero(turns.sizes == 1):,}; unknown words: {unknown:.2%}"
        for fault in split.faults.values():
            raise InputError(fault)
        for feature_set, files in split.features.items():
            for kind, file in files.items():
                label, survey = f"{kind} ({feature_set})", Survey.of(file, everything=everything)
                rows[label][name] = survey.digests
                yield f"  {label}: {survey}"
    require_alike(manifest.splits)
    for one, other in itertools.combinations(episodes, 2):
        yield f"episodes in both {one} and {other}: {len(episodes[one] & episodes[other]):,}"
    for label, digests in rows.items():
        for one, other in itertools.combinations(digests, 2):
            if shared := len(digests[one] & digests[other]):
                same = digests[one] == digests[other]
                doubt = ", which is all of them. Is one file the other split's?" * same
                yield f"rows of {label} in both {one} and {other}: {shared:,}{doubt}"


def _fingerprints(turns: Turns) -> set[bytes]:
    """Of each episode with a reply in it. Single turns coincide by chance."""
    ends = np.cumsum(turns.episode_sizes)
    return {
        hashlib.blake2b(
            turns.tokens[turns.starts[end - size] : turns.starts[end]].tobytes()
        ).digest()
        for end, size in zip(ends, turns.episode_sizes, strict=True)
        if size > 1
    }
