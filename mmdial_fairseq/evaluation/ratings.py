"""Join raters' files into the No/Unsure/Yes shares of Table 3."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.evaluation.study import ASPECTS, SCALE, Study
from mmdial_fairseq.metrics.bootstrap import Scores, bootstrap
from mmdial_fairseq.reading import read_json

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
    files: dict[str, Path] = {}
    sheets = []
    for path in paths:
        rater, sheet = _read_ratings(path, study)
        if rater in files:
            raise InputError(
                f"{files[rater]} and {path} are both by {rater!r}. Give each rater's last file."
            )
        files[rater] = path
        sheets.append(sheet)

    points = np.stack(sheets)  # (raters, items, aspects, systems), 0 where not rated
    complete = np.asarray(points.all(axis=-1))
    if not complete.any():
        raise InputError(f"{paths[0]}: no conversation has all its replies rated. Rate some more.")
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
        raters=len(files),
        episodes=len(set(episodes)),
        judged=int(complete.sum()),
        incomplete=int((points.any(axis=-1) & ~complete).sum()),
    )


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
