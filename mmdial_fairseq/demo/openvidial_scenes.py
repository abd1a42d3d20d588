"""A generated corpus in OpenViDial's layout, in which each reply needs one known thing.

    Hi, I am Ada. Where are we?
    We are on the beach. What colour is the ball?    needs the scene as a whole
    The ball is red. Who am I?                       needs one object
    You are Ada.                                     needs the history

The features stand in for an extractor's: noisy codes of the place, and of each object.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

NAMES = ("Ada", "Ben", "Cleo", "Dan", "Eve", "Finn", "Gus", "Hana")
PLACES = {  # name -> the colours of its sky and its ground
    "on the beach": ("#a8dcf5", "#f2dca2"),
    "in the park": ("#d5ecf7", "#8fc47e"),
    "in the snow": ("#c3cddb", "#ffffff"),
    "on the moon": ("#15182e", "#9a9aa5"),
}
SHAPES = {"ball": 32, "box": 4, "tent": 3, "nut": 6}  # name -> corners
COLOURS = {"red": "#d7362d", "blue": "#2158d0", "yellow": "#f5b800", "purple": "#8d3bb8"}
KINDS = ("scene", "object", "history")  # what an episode's replies need, in order
_WIDTH, _NOISE, _MOST_OBJECTS = 32, 0.3, 3


@dataclass
class Scene:
    place: int
    colours: dict[int, int]  # shape -> colour


def write_corpus(
    raw: Path, episodes: dict[str, int], *, images: bool = True, seed: int = 0
) -> None:
    """Write that many episodes for each split."""
    rng = np.random.default_rng(seed)
    places = rng.normal(size=(len(PLACES), _WIDTH))
    things = rng.normal(size=(len(SHAPES), 1, _WIDTH)) + rng.normal(size=(len(COLOURS), _WIDTH))
    raw.mkdir(parents=True, exist_ok=True)
    for split, count in episodes.items():
        turns = [turn for _ in range(count) for turn in _episode(rng)]
        ids = np.arange(len(turns)).reshape(count, -1).tolist()
        (raw / f"{split}.origin.txt").write_text("".join(f"{text}\n" for text, _ in turns))
        (raw / f"{split}.dialogue.jsonl").write_text("".join(f"{json.dumps(e)}\n" for e in ids))
        features = np.zeros((len(turns), _WIDTH), np.float32)
        objects = np.zeros((len(turns), 1 + _MOST_OBJECTS, _WIDTH), np.float32)
        for id, (_, scene) in enumerate(turns):
            regions = [places[scene.place], *(things[pair] for pair in scene.colours.items())]
            features[id] = rng.normal(places[scene.place], _NOISE)
            objects[id, : len(regions)] = rng.normal(regions, _NOISE)
        np.save(raw / f"{split}.features.npy", features)
        np.save(raw / f"{split}.objects.npy", objects)
        if images:
            (raw / f"{split}_images").mkdir(exist_ok=True)
            for id, (_, scene) in enumerate(turns):
                _draw(scene).save(raw / f"{split}_images" / f"{id}.jpg", quality=90)


def _episode(rng: np.random.Generator) -> list[tuple[str, Scene]]:
    name = NAMES[rng.integers(len(NAMES))]
    first, second = _scene(rng), _scene(rng)
    asked = second.place  # each place has its own question, so that the whole reply is knowable
    third = _scene(rng, showing=asked)
    shape, colour = list(SHAPES)[asked], list(COLOURS)[third.colours[asked]]
    return [
        (f"Hi, I am {name}. Where are we?", first),
        (f"We are {list(PLACES)[second.place]}. What colour is the {shape}?", second),
        (f"The {shape} is {colour}. Who am I?", third),
        (f"You are {name}.", _scene(rng)),
    ]


def _scene(rng: np.random.Generator, showing: int | None = None) -> Scene:
    shapes = rng.permutation(len(SHAPES))[: rng.integers(2, _MOST_OBJECTS + 1)].tolist()
    if showing is not None and showing not in shapes:
        shapes[rng.integers(len(shapes))] = showing
    return Scene(
        int(rng.integers(len(PLACES))), {s: int(rng.integers(len(COLOURS))) for s in shapes}
    )


def _draw(scene: Scene) -> Image.Image:
    sky, ground = list(PLACES.values())[scene.place]
    image = Image.new("RGB", (192, 120), sky)
    pen = ImageDraw.Draw(image)
    pen.rectangle((0, 70, 192, 120), ground)
    for slot, (shape, colour) in enumerate(scene.colours.items()):
        centre = (192 * (slot + 0.5) / len(scene.colours), 78)
        corners, fill = list(SHAPES.values())[shape], list(COLOURS.values())[colour]
        pen.regular_polygon((centre, 25), corners, fill=fill, outline="#222222")
    return image
