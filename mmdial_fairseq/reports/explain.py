"""The page of `mmdial explain`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmdial_fairseq.data.images import decode, read_picture
from mmdial_fairseq.reports.page import dialog_pictures, embed_image, write_page

GATE_CELLS = 32  # for each module
LEAST_WEIGHT = 0.005  # a region with no more than this reads as 0%, and gets no box


def write_explanation(
    path: Path, dialogs: Sequence[dict[str, Any]], images: Path | None, subject: str
) -> None:
    """`subject` says which model and split these are."""
    files = dialog_pictures(images, {dialog["image_id"] for dialog in dialogs}) if images else {}
    shown = [dialog | _picture(dialog, files.get(dialog["image_id"])) for dialog in dialogs]
    write_page(
        path,
        "explain.html",
        title="What DualVD looked at",
        subject=subject,
        dialogs=shown,
        cells=_cells,
        least_weight=LEAST_WEIGHT,
    )


def _picture(dialog: dict[str, Any], file: Path | None) -> dict[str, Any]:
    """The image, if there is one, and the size in pixels that the boxes are drawn against."""
    picture = file and embed_image(file, 640)
    size = dialog["image_size"] or (decode(read_picture(file))[1] if file else None)
    regions = [region for turn in dialog["rounds"] for region in (turn["object"], *turn["related"])]
    boxes = [region["box"] for region in regions if region and region["box"]]
    if not size and boxes:
        size = 1.05 * np.max(boxes, axis=0)[2:].clip(min=1)
    return {
        "picture": picture,
        "size": None if size is None else list(size),
    }


def _cells(gate: Sequence[float]) -> list[list[float]]:
    """Each module's half of the gate, averaged into a few cells."""
    return [
        [float(part.mean()) for part in np.array_split(half, min(GATE_CELLS, len(half)))]
        for half in np.split(np.array(gate), 2)
    ]
