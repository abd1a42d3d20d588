"""Reads the files that hold one value an option for some rounds: dense annotations, and ranks."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmdial_fairseq.data.ragged import Ragged
from mmdial_fairseq.data.visdial.dialogs import Dialogs
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.prepare.visdial.fields import get, whole, within
from mmdial_fairseq.reading import read_json

DIGEST = "options_digest"  # a submission's optional field: which options an entry ranks


class _Entry(NamedTuple):
    place: str  # in the file
    turn: int
    values: NDArray[np.float64]
    record: dict[str, Any]


def with_relevance(dialogs: Dialogs, path: Path) -> Dialogs:
    """Add dense annotations. Those of images that are not in `dialogs` are passed over."""
    rows = [np.empty(0)] * len(dialogs.questions)
    for place, turn, values, _ in _by_round(dialogs, path, ("gt_relevance", "relevance")):
        if not ((values >= 0) & (values <= 1)).all():
            raise InputError(f"{place}: each relevance must lie between 0 and 1.")
        rows[turn] = values
    return replace(dialogs, relevance=Ragged.of(rows, np.float32))


def read_ranks(dialogs: Dialogs, path: Path) -> NDArray[np.int64]:
    """A submission's ranks, a row for each of `dialogs.asked()`. Padding is ranked last."""
    asked = dialogs.asked()
    ranks = np.tile(np.arange(dialogs.options.lengths().max(initial=0)) + 1, (len(asked), 1))
    missing = np.ones(len(asked), bool)
    digests = round_digests(dialogs)
    for place, turn, values, record in _by_round(dialogs, path, ("ranks",), only_these=True):
        if record.get(DIGEST, digests[turn]) != digests[turn]:
            raise InputError(
                f"{place}: it ranks other options than the dialogs have now. "
                "Run mmdial rank again, or give --dialogs those that were ranked."
            )
        if not np.array_equal(np.sort(values), np.arange(len(values)) + 1):
            raise InputError(
                f'{place}: "ranks" must hold each number from 1 to {len(values)} once. '
                "Entry i is the rank of option i, and 1 is the best."
            )
        row = np.searchsorted(asked, turn)
        ranks[row, : len(values)], missing[row] = values, False
    if missing.any():
        image_id, round_id = dialogs.names(asked[missing])[0]
        raise InputError(
            f"{path}: {missing.sum():,} of {len(asked):,} rounds are missing, the first being "
            f"image {image_id}, round {round_id}. Rank every round that has options."
        )
    return ranks


def round_digests(dialogs: Dialogs) -> dict[int, str]:
    """For each round with options, a digest of the text of its question and of them, in order."""
    hashes = np.array([zlib.crc32(text.encode()) for text in dialogs.texts()], "<u4")
    return {
        turn: f"{zlib.crc32(hashes[dialogs.options[turn]].tobytes(), hashes[question]):08x}"
        for turn, question in enumerate(dialogs.questions.tolist())
        if len(dialogs.options[turn])
    }


def _by_round(
    dialogs: Dialogs, path: Path, keys: tuple[str, ...], *, only_these: bool = False
) -> Iterator[_Entry]:
    """The entries about `dialogs`. With `only_these`, the file may have no others."""
    records = read_json(path)
    if not isinstance(records, list):
        raise InputError(f"{path}: expected a list of {{image_id, round_id, {keys[0]}}}.")
    dialog_of = _dialogs_by_image(dialogs, path)
    seen: set[int] = set()
    unknown = []
    for number, record in enumerate(records):
        place = f"{path}: entry {number}"
        with within(place):
            image_id = whole(get(record, "image_id"), '"image_id"')
            if image_id not in dialog_of:
                unknown.append(image_id)
                continue
            rounds = dialogs.rounds(dialog_of[image_id])
            round_id = whole(get(record, "round_id"), '"round_id"', start=1, stop=len(rounds) + 1)
            turn = int(rounds[round_id - 1])
            if turn in seen:
                raise InputError(f"image {image_id}, round {round_id} is listed twice. Keep one.")
            seen.add(turn)
            key = next((key for key in keys if key in record), keys[0])
            values = _numbers(get(record, key, list), key, len(dialogs.options[turn]))
        yield _Entry(f"{place} (image {image_id}, round {round_id})", turn, values, record)
    if not seen:
        raise InputError(f"{path}: none of its images is in the dialogs. Is it another split's?")
    if unknown and only_these:
        raise InputError(
            f"{path}: {len(unknown):,} of {len(records):,} entries are for images that the dialogs "
            f"lack, the first being {unknown[0]}. Give --dialogs the split that was ranked."
        )


def _dialogs_by_image(dialogs: Dialogs, path: Path) -> dict[int, int]:
    image_ids, counts = np.unique(dialogs.image_ids, return_counts=True)
    if counts.max() > 1:
        raise InputError(
            f"{path} names dialogs by image_id, but image {image_ids[counts.argmax()]} has "
            f"{counts.max()} dialogs. Give each dialog an image_id of its own."
        )
    return {image_id: dialog for dialog, image_id in enumerate(dialogs.image_ids.tolist())}


def _numbers(values: list[object], key: str, options: int) -> NDArray[np.float64]:
    if len(values) != options or not options:
        raise InputError(f'"{key}" has {len(values)} values, but the round has {options} options.')
    try:
        return np.fromiter(values, np.float64)
    except TypeError, ValueError, OverflowError:
        raise InputError(f'"{key}" must hold only numbers.') from None
