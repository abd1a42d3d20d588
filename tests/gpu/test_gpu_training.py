"""Every kind of model trains on the pretend device, in each half precision, as it does on a CPU."""

import socket

import pytest
import torch

from tests.commands import ROOT
from tests.openvidial.helpers import TRAIN, arch_flags, weights
from tests.stored.make_openvidial import ARCHS
from tests.stored.make_scene_graph import TRAINING
from tests.visdial.uneven import TINY

# The flags, and the format that the products must then have.
HALVES = {
    "--precision auto": "bfloat16",
    "--precision auto --fp16 --fp16-init-scale 4": "float16",
    "--precision auto --amp --amp-init-scale 4": "float16",
}
ERRORS = {"train_loss": 0.02, "train_gnorm": 0.05, "valid_loss": 0.02}
BRIEFLY = "--max-update 2 --dropout 0 --log-format json --validate-interval 9"


def assert_trains_as_on_a_cpu(machine, *flags, save=None, errors=ERRORS):
    command = "fairseq-train", *flags, BRIEFLY
    expected = machine.run(*command, f"--save-dir {save}" if save else "--no-save", gpus=0)
    for half, products in HALVES.items():
        found = machine.run(*command, half, "--no-save")
        for key, error in errors.items():
            assert found.last(key) == pytest.approx(expected.last(key), rel=error), (half, key)
        formats = found.tally.formats
        assert formats[f"product {products}"]
        if products == "bfloat16":  # nothing scales the loss, so float16 would lose gradients
            assert not [name for name in formats if name.endswith(" float16")]
            counted = formats
    return counted


@pytest.mark.parametrize("arch", ARCHS)
def test_openvidial(machine, spoken, arch):
    assert_trains_as_on_a_cpu(machine, spoken, TRAIN, arch_flags(arch))


def test_dualvd(machine, uneven):
    flags = uneven / "data", TINY, "--arch dualvd --batch-size 9"
    assert assert_trains_as_on_a_cpu(machine, *flags)["lstm float32"]


def test_the_relation_encoder(machine, tmp_path):
    data = (ROOT / "tests/stored/scene_graph/data").copy(tmp_path / "data")
    (data / "train_sceneGraphs.json").copy(data / "val_sceneGraphs.json")
    flags = data, TRAINING.replace("--cpu", ""), "--valid-subset valid"
    assert assert_trains_as_on_a_cpu(machine, *flags)["gru float32"]


def test_a_judge(machine, spoken):
    flags = "--task adversarial --arch coarse_judge --criterion human_or_generated --replies"
    assert_trains_as_on_a_cpu(machine, spoken, TRAIN, flags, spoken.with_name("replies.json"))


def test_spawned_ranks_resume_and_train_as_one_process_does(machine, spoken, tmp_path):
    command = "fairseq-train", spoken, TRAIN, arch_flags("coarse_visual"), "--dropout 0"
    command += ("--ignore-speakers --batch-size 6 --disable-validation --save-dir",)
    machine.run(*command, tmp_path / "start", "--max-epoch 1")
    resuming = "--max-epoch 2 --restore-file", tmp_path / "start/checkpoint_last.pt"
    machine.run(*command, tmp_path / "one", *resuming, "--update-freq 2", gpus=0)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    ranks = "--distributed-world-size 2 --distributed-backend gloo --ddp-backend legacy_ddp"
    ranks += f" --distributed-init-method {address}"
    log = machine.run(*command, tmp_path / "two", *resuming, ranks, gpus=2)
    assert "CUDA enviroments for all 2 workers" in log.out
    one, two = (weights(tmp_path / name / "checkpoint_last.pt") for name in ("one", "two"))
    torch.testing.assert_close(two["decoder.output.weight"], one["decoder.output.weight"])

    refusal = machine.attempt(*command, tmp_path / "none", ranks, "--bf16", gpus=2)
    assert "Use --precision bf16" in refusal.code
