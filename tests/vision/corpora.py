"""Small raw corpora of random pictures, and dialogs about pictures."""

import json

import h5py
import numpy as np
from PIL import Image

QUESTIONS = ["is it red", "what is on the left", "how many"]
ANSWERS = ["yes", "no", "a square", "three", "the blue one"]


def dialog(image_id):
    options = list(range(len(ANSWERS)))
    rounds = [
        {"question": i, "answer": answer, "answer_options": options, "gt_index": answer}
        for i, answer in enumerate((image_id % 2, 2, 3))
    ]
    return {"image_id": image_id, "caption": "three squares", "dialog": rounds}


def write_dialogs(path):
    """VisDial dialogs about images 1 to 6."""
    dialogs = list(map(dialog, range(1, 7)))
    content = {"questions": QUESTIONS, "answers": ANSWERS, "dialogs": dialogs}
    path.write_text(json.dumps({"data": content}))


def picture(seed, size=(80, 60)):
    blocks = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    return Image.fromarray(blocks).resize(size, Image.Resampling.NEAREST)


def write_split(raw, seeds, split="train"):
    """One turn for each seed. Equal seeds give identical files, and None gives no file."""
    folder = raw / f"{split}_images"
    folder.mkdir(parents=True)
    for turn, seed in enumerate(seeds):
        if seed is not None:
            picture(seed, (80, 60 + 20 * (seed % 2))).save(folder / f"{turn}.jpg")
    (raw / f"{split}.origin.txt").write_text("".join(f"picture {seed}\n" for seed in seeds))
    (raw / f"{split}.dialogue.jsonl").write_text(json.dumps(list(range(len(seeds)))))
    return raw


def contents(path):
    with h5py.File(path) as file:
        return {name: file[name][:] for name in file}


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        if array.dtype.kind == "f":
            np.testing.assert_allclose(found[name], array, rtol=2e-3, atol=2e-3, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], array, err_msg=name)
