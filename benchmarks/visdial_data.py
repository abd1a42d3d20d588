"""Generated VisDial inputs of the paper's sizes, for the benchmarks."""

import json
from pathlib import Path

import h5py
import numpy as np

REGIONS, OBJECT_WIDTH, RELATION_WIDTH, ELMO_WIDTH = 36, 2048, 512, 1024


def write_regions(path: Path, image_ids: list[int], filled: int) -> None:
    """Only the first `filled` images have values. The rest of the file is a hole on the disk."""
    random = np.random.default_rng(0)
    shapes = {"features": (REGIONS, OBJECT_WIDTH), "relations": (REGIONS, REGIONS, RELATION_WIDTH)}
    with h5py.File(path, "w") as file:
        file["image_id"] = image_ids
        for name, shape in shapes.items():
            dataset = file.create_dataset(name, (len(image_ids), *shape), np.float16)
            values = random.random(shape, np.float32).astype(np.float16)
            for row in range(filled):
                dataset[row] = np.roll(values, row)


def write_captions(path: Path, image_ids: list[int], words: list[str]) -> dict[int, list[str]]:
    """Six dense captions an image, of 3 to 7 words."""
    random = np.random.default_rng(0)
    drawn = iter(random.integers(len(words), size=6 * 7 * len(image_ids)).tolist())
    captions = {
        image_id: [" ".join(words[next(drawn)] for _ in range(size)) for size in sizes]
        for image_id, sizes in zip(
            image_ids, random.integers(3, 8, (len(image_ids), 6)), strict=True
        )
    }
    data = [{"image_id": image_id, "captions": texts} for image_id, texts in captions.items()]
    path.write_text(json.dumps({"data": data}))
    return captions
