"""How tests/stored/openvidial was made: python -m tests.stored.make_openvidial NEW_DIRECTORY

Never make the committed files again. They stand for users' data, which must keep opening.
"""

import os
import shutil
import sys
from pathlib import Path

from mmdial_fairseq.demo.openvidial_scenes import write_corpus
from tests.commands import run
from tests.openvidial.helpers import DECODER, TRAIN, arch_flags

ARCHS = ["no_visual", "coarse_visual", "fine_visual", "backward_text"]
ARCHS += ["coarse_discriminator", "fine_discriminator"]
FLAGS = f"--user-dir mmdial_fairseq {TRAIN} --encoder-embed-dim 8 --encoder-ffn-embed-dim 8"


def training_flags(arch):
    return f"{FLAGS} {arch_flags(arch)}" + " --share-all-embeddings" * (DECODER in arch_flags(arch))


def generate(directory, arch, out):
    """Each generator's N-best list, with every scorer's term."""
    scorers = f"--backward-model {directory}/backward_text.pt --discriminator "
    scorers += f"{directory}/coarse_discriminator.pt:{directory}/fine_discriminator.pt"
    flags = f"--task openvidial --precision fp32 --cpu --score-reference --nbest-out {out}"
    run("fairseq-generate", directory / "data", flags, scorers, "--path", directory / f"{arch}.pt")


if __name__ == "__main__":
    os.makedirs(sys.argv[1], exist_ok=True)
    os.chdir(sys.argv[1])
    write_corpus(Path("raw"), {"train": 4, "valid": 1, "test": 1}, images=False)
    run("mmdial prepare openvidial raw data --copy-features --vocab-size 330")
    for arch in ARCHS:
        state = "" if arch == "no_visual" else "--no-save-optimizer-state"
        run("fairseq-train data", training_flags(arch), state, "--max-update 3 --save-dir model")
        Path("model/checkpoint_last.pt").rename(f"{arch}.pt")
        shutil.rmtree("model")
    shutil.rmtree("raw")
    for arch in ARCHS[:3]:
        generate(Path(), arch, f"{arch}.jsonl")
