"""Which turns of a corpus an output's replies stand for."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase

import numpy as np

from mmdial_fairseq.data.openvidial.speakers import speaker_keys, split_names
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.evaluation.predictions import Output


def locate_replies(
    output: Output,
    episode_sizes: np.ndarray,
    text_at: Callable[[int], str],
    corpus: str,
    speakers: np.ndarray | None = None,
) -> np.ndarray:
    """The position of each reply. `speakers` has the key of each position's speaker.

    Ids count only the turns of --reply-as, and skip first turns without --predict-first-turn.
    """
    ids = [reply.id for reply in output.replies]
    own = np.arange(episode_sizes.sum())
    if output.reply_as:
        if speakers is None:
            raise InputError(
                f"{output.path} has the replies of --reply-as {output.reply_as}, but {corpus} "
                "names no speakers. Give the corpus that it was generated from."
            )
        own = own[np.isin(speakers, speaker_keys(split_names(output.reply_as)))]
    mismatches = []
    for numbered in (np.setdiff1d(own, np.cumsum(episode_sizes) - episode_sizes), own):
        if ids[-1] < len(numbered):
            pairs = zip(numbered[ids], output.replies, strict=True)
            wrong = [reply.id for p, reply in pairs if not _same_turn(text_at(p), reply.reference)]
            if not wrong:
                return numbered[ids]
            mismatches.append(wrong)
    raise InputError(
        f"The references in {output.path} are not the turns of {corpus}: see id "
        f"{min(mismatches, key=len, default=ids[-1:])[0]}. "
        "Check which corpus and split it was generated from."
    )


def _same_turn(one: str, other: str) -> bool:
    """By their letters, which survive tokenising. An unknown word stands for any."""
    a, b = ("*".join(re.sub(r"\W", "", p) for p in text.split("<unk>")) for text in (one, other))
    return a == b or fnmatchcase(a, b) or fnmatchcase(b, a)
