"""Kills and full disks: nothing that looks whole and isn't, and a rerun finishes."""

import random
import shutil

import numpy as np
import pytest
import torch

from mmdial_fairseq.demo.openvidial_scenes import write_corpus
from mmdial_fairseq.prepare.openvidial.corpus import prepare_openvidial
from mmdial_fairseq.reading import read_jsonl
from tests.commands import run
from tests.faults import files_of, kill_after, on_a_full_disk, start
from tests.openvidial.helpers import GENERATE, TRAIN, arch_flags, weights


def test_prepare_survives_kills_and_a_full_disk(tmp_path):
    raw, data, chance = tmp_path / "raw", tmp_path / "data", random.Random(0)
    write_corpus(raw, {"train": 2000}, images=False)
    command = ("mmdial prepare openvidial", raw, data, "--copy-features")
    run(*command)
    whole = files_of(data)
    for existing in (True, False, True, False):
        if not existing:
            shutil.rmtree(data)
        staging = data / ".data.partial"
        kill_after(start(command, tmp_path), staging.exists, chance.uniform(0, 0.05))
        assert not (data / "manifest.json").exists() or files_of(data) == whole
        run(*command)
        assert files_of(data) == whole
        assert not list(tmp_path.rglob("*.partial"))
    for size in (20_000, 400_000):  # in the text, and in the features
        printed = on_a_full_disk(command, tmp_path, size)
        assert "File too large" in printed and "Traceback" not in printed
        assert files_of(data) == whole


def test_training_survives_kills_and_a_full_disk(small, tmp_path):
    def command(name, updates=24):
        flags = f"--max-update {updates} --save-interval-updates 1 --keep-interval-updates 2"
        return (
            "fairseq-train",
            small / "data",
            TRAIN,
            arch_flags("fine_discriminator"),
            flags,
            "--save-dir",
            tmp_path / name,
        )

    run(*command("whole"))
    last, chance = tmp_path / "broken/checkpoint_last.pt", random.Random(0)
    run(*command("broken", 2))
    before = last.read_bytes()
    on_a_full_disk(command("broken"), tmp_path, len(before) // 2)
    assert last.read_bytes() == before
    for _ in range(3):
        saved = last.stat().st_mtime_ns
        process = start(command("broken"), tmp_path)
        kill_after(
            process, lambda saved=saved: last.stat().st_mtime_ns != saved, chance.uniform(0, 0.1)
        )
        for path in last.parent.glob("checkpoint*.pt"):
            assert weights(path)
    run(*command("broken"))
    torch.testing.assert_close(
        weights(last), weights(tmp_path / "whole/checkpoint_last.pt"), atol=0, rtol=0
    )


def test_a_killed_generation_leaves_the_earlier_nbest_file(scenes, tmp_path):
    out = tmp_path / "n.jsonl"
    flags = (GENERATE, "--path", scenes / "NV/checkpoint_best.pt", "--nbest-out", out)
    run("fairseq-generate", scenes / "data", *flags, "--gen-subset valid")
    process = start(("fairseq-generate", scenes / "data", *flags, "--gen-subset train"), tmp_path)
    partial = tmp_path / ".n.jsonl.partial"
    kill_after(process, lambda: partial.exists() and partial.stat().st_size, 0)
    assert len(list(read_jsonl(out))) == 180


@pytest.mark.parametrize("workers", [0, 1])
def test_a_bad_row_of_a_file_too_large_to_check_is_named_when_it_is_read(
    small, tmp_path, monkeypatch, workers
):
    shutil.copytree(small / "raw", tmp_path / "raw")
    np.load(tmp_path / "raw/train.features.npy", mmap_mode="r+")[7, 3] = np.inf
    monkeypatch.setattr("mmdial_fairseq.prepare.features._SMALL", 0)
    prepare_openvidial(tmp_path / "raw", tmp_path / "data")
    flags = f"--max-epoch 1 --num-workers {workers} --save-dir {tmp_path}/model"
    process = start(
        ("fairseq-train", tmp_path / "data", TRAIN, arch_flags("coarse_visual"), flags), tmp_path
    )
    process.join()
    assert process.exitcode == 1
    assert "train.features.npy, row 7: it holds NaN" in (tmp_path / "log").read_text()
