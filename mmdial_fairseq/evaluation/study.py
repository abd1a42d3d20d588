"""A blind rating study (section 6.3): what raters see, its key, and Table 3 from their files."""

import hashlib
import json
import random
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from mmdial_fairseq.console import notices
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.evaluation.predictions import Output
from mmdial_fairseq.metrics.bootstrap import Scores, bootstrap
from mmdial_fairseq.reading import read_json
from mmdial_fairseq.text.keys import key_of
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
    scenes: str = ""  # a digest of the contexts and images on the page, if the key has one

    @property
    def fingerprint(self) -> str:
        """Ties a ratings file to the key of the page that it came from."""
        replies = json.dumps({"systems": self.systems, "items": list(map(asdict, self.items))})
        return _digest(replies + self.scenes)


def draw_places(
    output: Output, episodes: np.ndarray, reach: int, size: int, seed: int
) -> list[int]:
    """Up to `size` random replies, of which none is in the context of another.

    A context shows at most the `reach` replies before it in its episode.
    """
    places: list[int] = []
    taken: dict[int, int] = {}  # each id's episode
    for place in output.shuffled(seed):
        id, episode = output.replies[place].id, episodes[place]
        near = range(max(id - reach, 0), min(id + reach, output.replies[-1].id) + 1)
        if all(taken.get(other) != episode for other in near):
            taken[id] = episode
            places.append(place)
        if len(places) == size:
            break
    return places


def draw_study(
    systems: Mapping[str, Output], scenes: Mapping[int, object], episodes: np.ndarray, seed: int
) -> Study:
    """`scenes` has what the page shows before each reply, by the reply's place."""
    shuffler = random.Random(seed)
    items = []
    for place in scenes:
        replies = [output.replies[place] for output in systems.values()]
        texts = sorted({reply.text for reply in replies})
        shuffler.shuffle(texts)
        slots = [texts.index(reply.text) for reply in replies]
        items.append(Item(replies[0].id, int(episodes[place]), texts, slots))
    return Study(list(systems), items, _digest(json.dumps(list(scenes.values()))))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def write_key(path: Path, study: Study) -> None:
    write_text(path, json.dumps(asdict(study), indent=1) + "\n")


def read_key(path: Path) -> Study:
    key = read_json(path)
    try:
        return Study(key["systems"], [Item(**item) for item in key["items"]], key.get("scenes", ""))
    except KeyError, TypeError:
        raise InputError(
            f"{path} is not the key of a study. Expected the .key.json file that "
            "mmdial human export wrote beside its page."
        ) from None


VERDICTS = ("no", "unsure", "yes")
UNSURE = SCALE.index("Unsure") + 1


@dataclass(frozen=True)
class Results:
    shares: dict[str, Scores]  # for each system: each verdict, and `yes` under each aspect's name
    raters: int
    episodes: int
    judged: int  # triples of rater, context and aspect in which every reply was rated
    incomplete: int  # those in which only some were, which are left out


def join_ratings(study: Study, paths: Sequence[Path]) -> Results:
    points = np.stack(_sheets(study, paths))  # (raters, items, aspects, systems), 0 where not rated
    complete = np.asarray(points.all(axis=-1))
    verdicts = (np.sign(points - UNSURE)[..., None] == (-1, 0, 1)) & complete[..., None, None]
    rated = complete.any(axis=(0, 2))
    counts = verdicts.sum(axis=0)[rated]  # (items, aspects, systems, verdicts)
    episodes = np.array([item.episode for item in study.items])[rated]
    shares: dict[str, Scores] = {}
    for n, name in enumerate(study.systems):
        estimates = bootstrap(counts[:, :, n].reshape(len(counts), -1), _shares, episodes)
        shares[name] = {key: e for key, e in estimates.items() if not np.isnan(e.value)}
    return Results(
        shares=shares,
        raters=len(points),
        episodes=len(set(episodes)),
        judged=int(complete.sum()),
        incomplete=int((points.any(axis=-1) & ~complete).sum()),
    )


def _sheets(study: Study, paths: Sequence[Path]) -> list[np.ndarray]:
    """One for each rater. A file with nothing to count is no rater's."""
    files: dict[int, Path] = {}
    copies: dict[bytes, Path] = {}
    sheets = []
    for path in paths:
        rater, sheet = _read_ratings(path, study)
        if not sheet.all(axis=-1).any():
            notices.print(f"warning: {path} rates no conversation whole, and is left out.")
            continue
        if key_of(rater) in files:
            raise InputError(
                f"{files[key_of(rater)]} and {path} are both by {rater!r}. "
                "Give each rater's last file."
            )
        if (twin := copies.setdefault(sheet.tobytes(), path)) != path:
            notices.print(
                f"warning: {twin} and {path} agree in every rating. If one person made them, "
                "give only one."
            )
        files[key_of(rater)] = path
        sheets.append(sheet)
    if not sheets:
        raise InputError(f"{paths[0]}: no conversation has all its replies rated. Rate some more.")
    return sheets


def _shares(totals: np.ndarray) -> dict[str, float]:
    counts = totals.reshape(len(ASPECTS), len(VERDICTS))
    with np.errstate(invalid="ignore"):  # an aspect that nobody rated is NaN
        overall, yes = counts.sum(axis=0) / counts.sum(), counts[:, -1] / counts.sum(axis=1)
    return dict(zip((*VERDICTS, *ASPECTS), (*overall, *yes), strict=True))


def _read_ratings(path: Path, study: Study) -> tuple[str, np.ndarray]:
    saved = read_json(path)
    if not (isinstance(saved, dict) and isinstance(saved.get("ratings"), dict)):
        raise InputError(f"{path} holds no ratings. Expected a file from the page's Save button.")
    if saved.get("study") != study.fingerprint:
        raise InputError(f"{path} was saved from another study's page. Use that study's key.")

    shown = {
        f"{n}/{slot}/{aspect}": (n, a, [s for s, own in enumerate(item.slots) if own == slot])
        for n, item in enumerate(study.items)
        for slot in range(len(item.texts))
        for a, aspect in enumerate(ASPECTS)
    }
    sheet = np.zeros((len(study.items), len(ASPECTS), len(study.systems)), dtype=np.int8)
    for question, points in saved["ratings"].items():
        if question not in shown or str(points) not in map(str, range(1, len(SCALE) + 1)):
            raise InputError(
                f"{path}: {question!r} is rated {points!r}. Expected 1 to {len(SCALE)} for a "
                "reply on the page. Save the file again."
            )
        sheet[shown[question]] = int(points)
    return str(saved.get("rater")), sheet
