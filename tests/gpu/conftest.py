import json
from itertools import cycle, islice

import pytest
import torch

from mmdial_fairseq.demo.openvidial_scenes import write_corpus
from tests.commands import run
from tests.gpu.launch import Machine
from tests.visdial import conftest as visdial

uneven = visdial.uneven


@pytest.fixture(scope="session")
def machine():
    if torch.cuda.is_available() or not torch.backends.cuda.is_built():
        pytest.skip("the pretend device needs torch's build for CUDA, on a machine with no GPU")
    machine = Machine()
    with machine.server:
        yield machine


@pytest.fixture(scope="session")
def spoken(once):
    """DATA of a few episodes, with speakers, and replies.json for a judge."""

    def build(folder):
        sizes, raw = {"train": 8, "valid": 2, "test": 2}, folder / "raw"
        write_corpus(raw, sizes, images=False)
        for split in sizes:
            turns = len((raw / f"{split}.origin.txt").read_text().splitlines())
            names = islice(cycle(["Ann\n", "Bo\n", "Ann\n", "\n", "Cy\n"]), turns)
            (raw / f"{split}.speakers.txt").write_text("".join(names))
        run("mmdial prepare openvidial", raw, folder / "data")
        replies = {"positions": [1, 2, 3], "generated": ["no"] * 3, "human": ["a red ball"] * 3}
        subsets = {split: {"split": split, **replies} for split in sizes}
        (folder / "replies.json").write_text(json.dumps(subsets))

    return once("spoken-scenes", build) / "data"
