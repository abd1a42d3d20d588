"""`--pretrained` on the pretend device."""

import pytest

from tests.gpu.test_gpu_inference import HALVES, assert_lists_agree
from tests.gpu.test_gpu_training import assert_trains_as_on_a_cpu
from tests.openvidial.helpers import GENERATE, QUIET
from tests.pretrained import conftest as pretrained

tiny = pretrained.tiny
TUNE = f"{QUIET} --optimizer adam --lr 1e-3 --batch-size 2"


@pytest.fixture(scope="module", autouse=True)
def libraries(machine):
    families = "bart", "t5", "llama", "bert"
    machine.preload(*(f"transformers.models.{name}.modeling_{name}" for name in families))


@pytest.mark.parametrize("family", ["bart", "t5", "llama"])
def test_a_generator_trains_and_searches(machine, tiny, spoken, tmp_path, family):
    flags = "--arch coarse_visual --image-dropout 0 --ignore-speakers --pretrained", tiny / family
    assert_trains_as_on_a_cpu(machine, spoken, TUNE, *flags, save=tmp_path)
    flags = "--beam 2 --max-len-b 2 --path", tmp_path / "checkpoint_last.pt"
    command = "fairseq-generate", spoken, GENERATE, *flags
    assert_lists_agree(machine, tmp_path, *command, errors=HALVES)


def test_dualvd_trains_on_a_text_encoder(machine, tiny, uneven):
    flags = "--task visdial --arch dualvd --criterion dualvd_ranking --hidden-dim 8 --pretrained"
    flags = uneven / "data", TUNE, flags, tiny / "bert", "--lr 1e-6"
    assert_trains_as_on_a_cpu(machine, *flags, errors={"valid_loss": 0.02})  # it has dropout
