"""Every architecture on CUDA. These skip where there is none."""

import math

import pytest
import torch

from tests.commands import run
from tests.openvidial.helpers import GENERATE, TRAIN, arch_flags, field

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

ARCHS = ["no_visual", "coarse_visual", "fine_visual", "backward_text"]
ARCHS += ["coarse_discriminator", "fine_discriminator"]
HALF = ["--precision bf16", "--precision auto --fp16", "--precision auto --amp"]


@pytest.mark.parametrize("precision", HALF)
@pytest.mark.parametrize("arch", ARCHS)
def test_training_resumes_and_learns(small, tmp_path, arch, precision):
    flags = (TRAIN, arch_flags(arch), precision, "--distributed-world-size 1 --save-dir", tmp_path)
    first = run("fairseq-train", small / "data", *flags, "--max-update 2")
    second = run("fairseq-train", small / "data", *flags, "--max-update 30")
    assert "Loaded checkpoint" in second.out
    assert second.last("valid_loss") < first.last("valid_loss") < math.inf


@pytest.mark.parametrize("search", ["", "--no-repeat-ngram-size 4"])
@pytest.mark.parametrize("precision", ["", *HALF[:2]])
def test_mi_gives_the_replies_that_it_gives_on_a_cpu(scenes, precision, search):
    def replies(flags):
        path = {name: scenes / name / "checkpoint_best.pt" for name in ("FV", "backward", "fine")}
        scorers = (
            f"--backward-model {path['backward']} --discriminator {path['fine']} --mi-weights 8,1,1"
        )
        command = ("fairseq-generate", scenes / "data", GENERATE, "--path", path["FV"], scorers)
        return field(run(*command, search, flags).out, "D")

    assert replies(precision) == replies("--cpu")
