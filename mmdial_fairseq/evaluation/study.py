"""A blind rating study (section 6.3): what raters see, and the key that says who wrote it."""

import hashlib
import json
import random
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.evaluation.replies import Output
from mmdial_fairseq.reading import read_json
from mmdial_fairseq.writing import write_text

ASPECTS = {
    "relevance": "The reply fits the conversation and its images.",
    "diversity": "The reply uses varied words.",
    "readability": "The reply is grammatical.",
}
SCALE = ("Strongly disagree", "Disagree", "Unsure", "Agree", "Strongly agree")


@dataclass(frozen=True)
class Item:
    """One context. A text that several systems wrote is shown, and rated, once."""

    id: int
    episode: int
    texts: list[str]  # in the order shown
    slots: list[int]  # for each system, the place of its text


@dataclass(frozen=True)
class Study:
    systems: list[str]
    items: list[Item]

    @property
    def fingerprint(self) -> str:
        """Ties a ratings file to the key of the page that it came from."""
        return hashlib.sha256(json.dumps(asdict(self)).encode()).hexdigest()[:16]


def draw_study(systems: Mapping[str, Output], samples: int, seed: int) -> Study:
    shuffler = random.Random(seed)
    items = []
    for place in next(iter(systems.values())).sample(samples, seed):
        replies = [output.replies[place] for output in systems.values()]
        texts = sorted({reply.text for reply in replies})
        shuffler.shuffle(texts)
        slots = [texts.index(reply.text) for reply in replies]
        items.append(Item(replies[0].id, replies[0].episode, texts, slots))
    return Study(list(systems), items)


def write_key(path: Path, study: Study) -> None:
    write_text(path, json.dumps(asdict(study), indent=1) + "\n")


def read_key(path: Path) -> Study:
    key = read_json(path)
    try:
        return Study(key["systems"], [Item(**item) for item in key["items"]])
    except KeyError, TypeError:
        raise InputError(
            f"{path} is not the key of a study. Expected the .key.json file that "
            "mmdial human export wrote beside its page."
        ) from None
