"""Reads dense captions, in DualVD's layout or in DenseCap's."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmdial_fairseq.data.ragged import Ragged
from mmdial_fairseq.data.visdial.dialogs import Dialogs, distinct_captions, pack_texts
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.prepare.visdial.fields import get, sentence, whole, within
from mmdial_fairseq.reading import read_json

KEPT_CAPTIONS = 36  # an image; DenseCap writes up to a thousand, and the paper reads 6


def with_dense_captions(dialogs: Dialogs, path: Path) -> tuple[Dialogs, dict[str, Any]]:
    """The dialogs with their images' captions, and what the file says of its extractor."""
    by_image, extractor = read_dense_captions(path)
    missing = [image_id for image_id in dialogs.image_ids.tolist() if image_id not in by_image]
    if missing:
        raise InputError(
            f"{path}: no entry for image {missing[0]} ({len(missing):,} dialogs have none). "
            'Is it another split\'s? An image may have "captions": [].'
        )
    ids: dict[str, int] = {}
    first = len(dialogs.sentences)
    rows = [
        [ids.setdefault(text, first + len(ids)) for text in by_image[image_id]]
        for image_id in dialogs.image_ids.tolist()
    ]
    sentences = dialogs.sentences + pack_texts(list(ids))
    return replace(dialogs, sentences=sentences, dense_captions=Ragged.of(rows)), extractor


def read_dense_captions(path: Path) -> tuple[dict[int, list[str]], dict[str, Any]]:
    """Each image's distinct captions, the best first; and the extractor, if it is named."""
    document = read_json(path)
    with within(path):
        by_image = {
            image_id: distinct_captions(captions)[:KEPT_CAPTIONS]
            for image_id, captions in _entries(document)
        }
        return by_image, get(document, "extractor", dict) if "extractor" in document else {}


def _entries(document: Any) -> Iterator[tuple[int, list[str]]]:
    key = "results" if isinstance(document, dict) and "results" in document else "data"
    for number, record in enumerate(get(document, key, list)):
        with within(f"{key}[{number}]"):
            captions = [sentence(text, "a caption") for text in get(record, "captions", list)]
            if key == "data":
                yield whole(get(record, "image_id"), '"image_id"'), captions
            else:
                yield (
                    _image_id(get(record, "img_name", str)),
                    _by_score(captions, get(record, "scores", list)),
                )


def _image_id(name: str) -> int:
    numbers = re.findall(r"\d+", Path(name).stem)
    if not numbers:
        raise InputError(
            f"{name!r} holds no image id. Name images like COCO_val2014_000000000042.jpg."
        )
    return whole(numbers[-1], "the image id")


def _by_score(captions: list[str], scores: list[Any]) -> list[str]:
    if len(scores) != len(captions) or not all(
        isinstance(score, int | float) and abs(score) < math.inf for score in scores
    ):
        raise InputError(f'"scores" must hold one number for each of the {len(captions)} captions.')
    return [
        text for _, text in sorted(zip(scores, captions, strict=True), key=lambda pair: -pair[0])
    ]
