"""Reads scene graphs in GQA's format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmdial_fairseq.data.features import MAX_REGIONS
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.reading import read_json

_LAYOUT = (
    "{image_id: {width, height, objects: {id: {name, x, y, w, h, relations: [{name, object}]}}}}"
)


@dataclass(frozen=True)
class SceneGraph:
    image_id: int
    boxes: np.ndarray  # (N, 4) x1 y1 x2 y2, as fractions of the image
    names: list[str]  # (N)
    pairs: np.ndarray  # (R, 2) subject and object; a pair comes once for each of its predicates
    predicates: list[str]  # (R)


def read_scene_graphs(path: Path) -> list[SceneGraph]:
    """The graphs that have any object."""
    document = read_json(path)
    graphs = []
    for image_id, graph in document.items() if isinstance(document, dict) else ():
        try:
            if graph["objects"]:
                graphs.append(_graph(int(image_id), graph))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            cause = f"no {error}" if isinstance(error, KeyError) else error
            raise InputError(f"{path}, image {image_id}: {cause}. Expected {_LAYOUT}.") from None
    if not graphs:
        raise InputError(f"{path}: no image with objects. Expected {_LAYOUT}.")
    return graphs


def _graph(image_id: int, graph: dict[str, Any]) -> SceneGraph:
    objects = graph["objects"]
    if len(objects) > MAX_REGIONS:
        raise ValueError(f"{len(objects):,} objects, where the limit is {MAX_REGIONS}")
    sides = np.array([graph["width"], graph["height"]] * 2, np.float32)
    boxes = np.array([[thing[key] for key in "xywh"] for thing in objects.values()], np.float32)
    if not (np.isfinite(boxes + sides).all() and (boxes[:, 2:] >= 0).all() and (sides > 0).all()):
        raise ValueError("a size is negative or not a number")
    boxes[:, 2:] += boxes[:, :2]
    places = {object_id: place for place, object_id in enumerate(objects)}
    pairs, predicates = [], []
    for subject, thing in enumerate(objects.values()):
        for relation in thing.get("relations", ()):
            if str(relation["object"]) not in places:
                raise ValueError(f"a relation names object {relation['object']}, which it lacks")
            pairs.append((subject, places[str(relation["object"])]))
            predicates.append(_label(relation["name"]))
    names = [_label(thing["name"]) for thing in objects.values()]
    pair_array = np.array(pairs, np.int64).reshape(-1, 2)
    return SceneGraph(image_id, (boxes / sides).clip(0, 1), names, pair_array, predicates)


def _label(name: object) -> str:
    if not isinstance(name, str) or not name.split():
        raise ValueError(f"a name is {name!r}, where words are needed")
    return " ".join(name.lower().split())
