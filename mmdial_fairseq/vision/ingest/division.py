"""Dividing episodes into train, valid and test."""

import random
from collections.abc import Sequence

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.vision.ingest.sources import Source


def assign_splits(
    sources: Sequence[Source], *, by_video: bool, valid: float, test: float, seed: int
) -> list[list[str]]:
    """The split of each episode of each source. A share above 0 gets at least one unit."""
    units = len(sources) if by_video else sum(len(source.episodes) for source in sources)
    names = [
        name
        for name, share in (("valid", valid), ("test", test))
        for _ in range(max(round(share * units), share > 0))
    ]
    if len(names) >= units:
        raise InputError(
            f"--valid {valid} and --test {test} leave none of the {units} "
            f"{'video(s)' if by_video else 'episode(s)'} for training. Lower them, or "
            f"{'use --split-by episode' if by_video else 'cut more episodes with --pause'}."
        )
    names += ["train"] * (units - len(names))
    random.Random(seed).shuffle(names)
    if by_video:
        return [[name] * len(source.episodes) for name, source in zip(names, sources, strict=True)]
    return [[names.pop() for _ in source.episodes] for source in sources]
