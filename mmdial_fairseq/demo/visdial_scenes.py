"""Generated scenes and dialogs in VisDial's formats, where each kind of question has one source.

Every scene holds four of six shapes, in two stacks. A shape's colour is only in its region's
vector, what it rests on is only in the relations, and its material is only in a dense caption.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

SHAPES = ["cube", "ball", "cone", "ring", "dome", "gem"]
COLOURS = {"red": "#ee9a92", "green": "#8fcfa5", "blue": "#9dbcf0", "yellow": "#f2dc7a"}
MATERIALS = ["wood", "metal", "glass", "rubber"]
PLACES = ["table", "shelf", "bench"]
ANSWERS = [*SHAPES, *COLOURS, *MATERIALS]
REGIONS = 4

# For each kind of question: its wording, and its options.
KINDS = {
    "objects": ("what colour is the {}", list(COLOURS)),
    "relations": ("what touches the {}", SHAPES),
    "captions": ("what is the material of the {}", MATERIALS),
    "history": ("which shape did i just ask about", SHAPES),
}
QUESTIONS = {
    wording.format(shape): kind for kind, (wording, _) in KINDS.items() for shape in SHAPES
}

WIDTH, HEIGHT, FLOOR = 400, 300, 262
OBJECT_WIDTH = RELATION_WIDTH = 16
NOISE = 0.05


@dataclass(frozen=True)
class Scene:
    shapes: list[str]
    colours: list[str]
    materials: list[str]
    boxes: NDArray[np.float32]
    partners: list[int]  # the other region of the same stack


def write_split(directory: Path, split: str, size: int, seed: int) -> list[Scene]:
    """Write SPLIT.json, SPLIT.h5 and SPLIT.captions.json. Scene i is image i."""
    random = np.random.default_rng(seed)
    scenes = [_scene(random) for _ in range(size)]
    dialogs = [{"image_id": i, **_dialog(scene, random)} for i, scene in enumerate(scenes)]
    captions = [
        {"image_id": i, "captions": _captions(scene, random)} for i, scene in enumerate(scenes)
    ]
    data = {"questions": list(QUESTIONS), "answers": ANSWERS, "dialogs": dialogs}
    directory.mkdir(parents=True, exist_ok=True)
    (directory / f"{split}.json").write_text(
        json.dumps({"version": "1.0", "split": split, "data": data})
    )
    (directory / f"{split}.captions.json").write_text(
        json.dumps({"split": split, "data": captions})
    )
    with h5py.File(directory / f"{split}.h5", "w") as file:
        file["image_id"] = np.arange(size)
        file["boxes"] = np.stack([scene.boxes for scene in scenes])
        file["labels"] = np.array([scene.shapes for scene in scenes], "S")
        for name, describe in (("features", _objects), ("relations", _relations)):
            exact = np.stack([describe(scene) for scene in scenes])
            file[name] = random.normal(exact, NOISE).astype(np.float16)
    return scenes


def draw(scene: Scene, path: Path) -> None:
    scale = 3  # drawn large and shrunk, for smooth edges
    image = Image.new("RGB", (scale * WIDTH, scale * HEIGHT), "#f7f8fb")
    pen = ImageDraw.Draw(image)
    pen.rectangle([0, scale * FLOOR, *image.size], fill="#d9d2c7")
    for shape, colour, box in zip(scene.shapes, scene.colours, scale * scene.boxes, strict=True):
        left, top, right, bottom = corners = box.tolist()
        if shape == "cube":
            pen.rounded_rectangle(corners, 6 * scale, fill=COLOURS[colour])
        elif shape == "ball":
            pen.ellipse(corners, fill=COLOURS[colour])
        elif shape == "ring":
            pen.ellipse(corners, outline=COLOURS[colour], width=20 * scale)
        elif shape == "dome":
            pen.pieslice([left, top, right, 2 * bottom - top], 180, 360, fill=COLOURS[colour])
        else:
            middle, waist = (left + right) / 2, bottom if shape == "cone" else (top + bottom) / 2
            pen.polygon(
                [left, waist, middle, bottom, right, waist, middle, top], fill=COLOURS[colour]
            )
    image.resize((WIDTH, HEIGHT), Image.Resampling.LANCZOS).save(path)


def _scene(random: np.random.Generator) -> Scene:
    boxes = []
    for centre in random.uniform([80, 270], [130, 320]):
        upper, lower = random.uniform(75, 110, size=2)
        boxes.append([centre - upper / 2, FLOOR - lower - upper, centre + upper / 2, FLOOR - lower])
        boxes.append([centre - lower / 2, FLOOR - lower, centre + lower / 2, FLOOR])
    colours, materials = (
        random.choice(list(names), REGIONS).tolist() for names in (COLOURS, MATERIALS)
    )
    shapes, order = random.permutation(SHAPES)[:REGIONS].tolist(), random.permutation(REGIONS)
    partners = order.argsort()[order ^ 1].tolist()
    return Scene(shapes, colours, materials, np.array(boxes, np.float32)[order], partners)


def _dialog(scene: Scene, random: np.random.Generator) -> dict[str, Any]:
    kinds = random.permutation(["objects", "relations", "captions"]).tolist()
    kinds.insert(random.integers(1, 4), "history")
    rounds, subject = [], 0
    for kind in kinds:
        subject = subject if kind == "history" else int(random.integers(REGIONS))
        answer = {
            "objects": scene.colours[subject],
            "relations": scene.shapes[scene.partners[subject]],
            "captions": scene.materials[subject],
            "history": scene.shapes[subject],
        }[kind]
        wording, names = KINDS[kind]
        options = random.permutation(names).tolist()
        rounds.append(
            {
                "question": list(QUESTIONS).index(wording.format(scene.shapes[subject])),
                "answer": ANSWERS.index(answer),
                "answer_options": [ANSWERS.index(option) for option in options],
                "gt_index": options.index(answer),
            }
        )
    return {"caption": f"four shapes on a {random.choice(PLACES)}", "dialog": rounds}


def _captions(scene: Scene, random: np.random.Generator) -> list[str]:
    return [f"a {scene.materials[i]} {scene.shapes[i]}" for i in random.permutation(REGIONS)]


def _objects(scene: Scene) -> NDArray:
    vectors = np.zeros((REGIONS, OBJECT_WIDTH))
    for vector, shape, colour in zip(vectors, scene.shapes, scene.colours, strict=True):
        vector[[ANSWERS.index(shape), ANSWERS.index(colour)]] = 1
    return vectors


def _relations(scene: Scene) -> NDArray:
    """As from a real encoder, a relation's vector tells of the predicate and of its subject."""
    vectors = np.zeros((REGIONS, REGIONS, RELATION_WIDTH))
    for subject, partner in enumerate(scene.partners):
        below = scene.boxes[subject, 1] > scene.boxes[partner, 1]
        vectors[subject, partner, [SHAPES.index(scene.shapes[subject]), len(SHAPES) + below]] = 3
    return vectors
