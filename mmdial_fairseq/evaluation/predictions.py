"""What a system replied, whichever kind of file it was read from."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.scoring.hypothesis import Hypothesis


@dataclass
class Prediction:
    id: int
    text: str
    reference: str
    episode: int
    context: list[str] | None = None  # oldest turn first
    hypotheses: Sequence[Hypothesis] = ()  # in the forward model's order
    truth: int | None = None  # where the hypotheses are options: the true one's place
    relevance: Sequence[float] = ()  # and each one's dense annotation, if they have any
    withheld: bool = False  # as in VisDial's test split; the reference is then blank
    image_id: int | None = None  # of a dialog about one image

    @property
    def reranked(self) -> bool:
        """Whether MI chose another text than the forward model did."""
        return bool(self.hypotheses) and self.hypotheses[0].text != self.text


class Origin(NamedTuple):
    """Digests of what generated an output: the models with their flags, and the split's text."""

    system: str
    data: str


@dataclass
class Output:
    """A system's replies, in the order of their ids."""

    path: Path
    replies: list[Prediction]
    pretokenized: bool = False
    split: str | None = None  # if the file says
    origin: Origin | None = None  # likewise
    reply_as: str = ""  # the flag's value, if ids count only some speakers' turns
    captioned: bool = False  # whether each context begins with its dialog's caption
    weights: Mapping[str, float] = field(default_factory=dict)  # MI's, by the name of the term

    @property
    def listed(self) -> bool:
        """Whether it is from an N-best file. Only those state episodes; others have a guess."""
        return bool(self.replies[0].hypotheses)

    @property
    def episodes(self) -> np.ndarray:
        return np.array([reply.episode for reply in self.replies])

    @property
    def looks_tokenized(self) -> bool:
        """Most references end in a mark after a space: full stops too, unlike in French."""
        ends = Counter(reply.reference.rstrip()[-2:] for reply in self.replies)
        attached = sum(count for end, count in ends.items() if re.fullmatch(r"\w\.", end))
        apart = ends[" ."] + ends[" ?"] + ends[" !"]
        return apart > len(self.replies) / 2 and ends[" ."] > 10 * attached

    def shuffled(self, seed: int) -> list[int]:
        """The places of the replies, in random order."""
        return np.random.default_rng(seed).permutation(len(self.replies)).tolist()

    @property
    def units(self) -> str:
        """What the bootstrap resamples, in words."""
        episodes = len(set(self.episodes))
        kind = "dialogs" if self.captioned else "episodes"
        return f"{episodes:,} {kind if episodes < len(self.replies) else 'replies'}"


def best_informed(outputs: Sequence[Output]) -> Output:
    """Of outputs for the same turns, the one that says most about their episodes."""
    return max(outputs, key=lambda o: (o.listed, sum(len(r.context or ()) for r in o.replies)))


def stock_reply(replies: Sequence[Prediction]) -> tuple[str, int] | None:
    """The text given to most contexts and how often, unless it is the true reply as often."""
    ((text, count),) = Counter(reply.text for reply in replies).most_common(1)
    deserved = sum(reply.reference == text for reply in replies)
    return (text, count) if count > max(len(replies) / 2, deserved, 1) else None


def check_one_run(first: Origin | None, other: Origin | None, place: str) -> None:
    """Parts of one output must have one origin. `place` is where `other` was read."""
    if first == other:
        return
    if first is None or other is None:
        cause = "another release of mmdial_fairseq"
    elif first.data != other.data:
        cause = f"other data ({first.data}, then {other.data})"
    else:
        cause = f"another model or other flags (system {first.system}, then {other.system})"
    raise InputError(f"{place}: here begin replies from {cause}. Join only the shards of one run.")


def check_whole(output: Output) -> None:
    """A score stands for its split only if no shard is missing."""
    ids = [reply.id for reply in output.replies]
    if skipped := ids[-1] + 1 - len(ids):
        raise InputError(
            f"{output.path} skips {skipped:,} of the ids up to {ids[-1]}. Join all its shards with "
            f"cat, or give --partial to score only these {len(ids):,} replies."
        )


def require_references(output: Output) -> None:
    if withheld := [reply.id for reply in output.replies if reply.withheld]:
        raise InputError(
            f"{output.path}: the true answer is withheld for {len(withheld):,} of its "
            f"{len(output.replies):,} questions, from id {withheld[0]}, so it cannot be scored. "
            "Use a split that has answers, such as valid, or show these with `mmdial report`."
        )


def check_same_replies(outputs: Sequence[Output]) -> None:
    """Systems can be compared only on the same turns."""
    first, *others = outputs
    for other in others:
        cure = "Give whole outputs for the same split of the same data"
        cure += "." if other.reply_as == first.reply_as else ", with the same --reply-as."
        unshared = {reply.id for reply in first.replies} ^ {reply.id for reply in other.replies}
        if unshared:
            raise InputError(
                f"{other.path} has {len(other.replies):,} replies and {first.path} has "
                f"{len(first.replies):,}; id {min(unshared)} is in only one of them. {cure}"
            )
        for expected, reply in zip(first.replies, other.replies, strict=True):
            comparable = not (reply.withheld or expected.withheld)
            if comparable and reply.reference.split() != expected.reference.split():
                raise InputError(
                    f"{other.path}: the reference of id {reply.id} is {reply.reference!r}, but "
                    f"in {first.path} it is {expected.reference!r}. {cure}"
                )
    known = {output.origin.data: output.path for output in outputs if output.origin}
    if len(known) > 1:
        sources = ", ".join(f"{path} from data {data}" for data, path in known.items())
        raise InputError(
            f"The systems answered different contexts: {sources}. "
            "Give outputs for the same split of the same data."
        )
