"""Scene graphs of coloured squares, in GQA's format, with their images."""

import json
from itertools import permutations

import numpy as np
from PIL import Image

COLOURS = ["red", "green", "blue"]
SIDE = 96


def write_scenes(folder):
    """Each square is left or right of the others, and only the red one is ever "heating"."""
    random = np.random.default_rng(0)
    (folder / "images").mkdir()
    for split, ids in (("train", range(1, 61)), ("val", range(61, 77))):
        graphs = {}
        for image_id in ids:
            image, objects = Image.new("RGB", (SIDE, SIDE)), {}
            for column, colour in enumerate(random.permutation(COLOURS).tolist()):
                x, y = 32 * column, 32 * int(random.integers(3))
                image.paste(colour, (x, y, x + 32, y + 32))
                box = {"x": x, "y": y, "w": 32, "h": 32}
                objects[colour] = {"name": f"{colour} square", **box, "relations": []}
            for a, b in permutations(objects, 2):
                side = "left" if objects[a]["x"] < objects[b]["x"] else "right"
                name = "heating" if a == "red" else f"to the {side} of"
                objects[a]["relations"].append({"name": name, "object": b})
            image.save(folder / "images" / f"{image_id}.png")
            graphs[image_id] = {"width": SIDE, "height": SIDE, "objects": objects}
        (folder / f"{split}_sceneGraphs.json").write_text(json.dumps(graphs))
