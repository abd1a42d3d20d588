"""How tests/stored/scene_graph was made: python -m tests.stored.make_scene_graph NEW_DIRECTORY

Never make the committed files again. They stand for users' data, which must keep opening.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import torch

import mmdial_fairseq
from mmdial_fairseq.features.settings import GridSettings, to_json
from tests.commands import run

TRAINING = (
    "--task scene_graph --arch relation_encoder --hidden-dim 8 --embed-dim 4 --relation-dim 4 "
    "--optimizer adam --lr 0.01 --batch-size 2 --valid-subset train --num-workers 0 --cpu "
    "--precision fp32"
)
BOXES = torch.tensor([[0, 0, 0.5, 0.5], [0.5, 0.25, 1, 1]])


def embed(directory):
    """The digest that feature files know the encoder by, and the first image's relations."""
    encoder = mmdial_fairseq.load(directory / "relation_encoder.pt", cpu=True)
    with h5py.File(directory / "data/grids.h5") as file:
        relations = encoder.embed(torch.tensor(file["features"][0]), BOXES).numpy()
    return {
        "digest": encoder.digest(),
        "relations": relations.ravel().tolist(),
        "predicates": encoder.predicates(relations).tolist(),
    }


if __name__ == "__main__":
    os.makedirs(Path(sys.argv[1], "data"))
    os.chdir(sys.argv[1])
    with h5py.File("data/grids.h5", "w") as file:
        file.attrs["extractor"] = json.dumps(to_json(GridSettings(precision="fp32")))
        file["features"] = np.random.default_rng(0).normal(size=(2, 2, 2, 6)).astype(np.float16)
        file["image_id"] = [1, 2]
    dog = {"name": "dog", "x": 0, "y": 0, "w": 4, "h": 4}
    cat = {"name": "cat", "x": 4, "y": 2, "w": 4, "h": 6}
    objects = {"1": {**dog, "relations": [{"name": "left of", "object": "2"}]}, "2": cat}
    graphs = {image: {"width": 8, "height": 8, "objects": objects} for image in (1, 2)}
    Path("data/train_sceneGraphs.json").write_text(json.dumps(graphs))
    run("fairseq-train data", TRAINING, "--max-update 30 --no-epoch-checkpoints --save-dir model")
    Path("model/checkpoint_last.pt").rename("relation_encoder.pt")
    shutil.rmtree("model")
    Path("embedded.json").write_text(json.dumps(embed(Path())))
