"""A corpus in which only the image's captions tell the reply."""

import json

import h5py
import numpy as np

import mmdial_fairseq
from tests.commands import refused, run
from tests.openvidial.helpers import DECODER, GENERATE, TRAIN, field, write_raw

ANIMALS = ("cat", "dog", "owl", "")
READING = f"{TRAIN} {DECODER} --arch coarse_visual --read-captions --dropout 0"


def test_a_generator_reads_the_captions_of_the_replys_image(tmp_path):
    random, raw, data = np.random.default_rng(0), tmp_path / "raw", tmp_path / "data"
    for split, count in {"train": 200, "valid": 40}.items():
        seen = random.choice(ANIMALS, 2 * count)
        lines = [f"I see {a or 'none'}." if n % 2 else "Look." for n, a in enumerate(seen)]
        write_raw(raw, lines, np.arange(2 * count).reshape(-1, 2).tolist(), split)
        np.save(raw / f"{split}.features.npy", random.normal(size=(2 * count, 2)))
        with h5py.File(raw / f"{split}.objects.h5", "w") as file:
            file["features"] = random.normal(size=(2 * count, 1, 2))
            file["image_id"] = np.arange(2 * count)[::-1]
            file["captions"] = np.array([[a and f"an {a}", ""] for a in seen[::-1]], "S9")
    run("mmdial prepare openvidial", raw, data)
    run("fairseq-train", data, READING, "--max-update 130 --save-dir", tmp_path)
    path = tmp_path / "checkpoint_last.pt"
    printed = run("fairseq-generate", data, GENERATE, "--gen-subset valid --path", path).out
    assert field(printed, "D") == field(printed, "T")
    assert json.loads(run("mmdial grounding", data, "--json --path", path).out)["nll_gain"] > 0.2
    image = {"features": np.ones(2), "captions": ["an owl"]}
    assert mmdial_fairseq.load(path).reply(["Look."], image).text == "I see owl."


def test_data_without_captions_is_refused(small, tmp_path):
    assert "extract --captions" in refused(
        "fairseq-train", small / "data", READING, "--save-dir", tmp_path
    )
