"""The scripts in examples/ and preprocess/, and the commands in the docs, at toy size."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.commands import ROOT, run, run_all, shown_commands, words
from tests.openvidial.helpers import DECODER, ENCODER, GENERATE, TRAIN, field, read_nbest, write_raw
from tests.vision.tutorial import blocks

TOY = f"{ENCODER} --max-update 1 --num-workers 0"


def script(name, *arguments, **environment):
    path = os.pathsep.join(
        [environment.pop("bin", ""), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    argv = words(str(ROOT / name), *arguments)
    done = subprocess.run(
        argv,
        cwd=ROOT,
        env={**os.environ, **environment, "PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@pytest.mark.parametrize(
    ("arch", "rate", "dropout", "batch"),
    [("coarse_visual", 3e-4, 0.3, 128), ("coarse_discriminator", 3e-4, 0.1, 256)],
)
def test_the_training_recipe(small, tmp_path, arch, rate, dropout, batch):
    script("examples/openvidial/train.sh", arch, small / "data", tmp_path, TOY)
    cfg = torch.load(tmp_path / "checkpoint_best.pt")["cfg"]
    used = cfg["optimization"]["lr"], cfg["model"]["dropout"], cfg["dataset"]["batch_size"]
    assert (cfg["model"]["_name"], *used) == (arch, [rate], dropout, batch)


def test_the_slurm_recipe_on_one_machine(small, tmp_path):
    """A stand-in for srun runs each step here."""
    (tmp_path / "srun").write_text('#!/bin/sh\nexec "$@"\n')
    (tmp_path / "srun").chmod(0o755)
    job = {
        "SLURM_JOB_ID": "7",
        "SLURM_NNODES": "2",
        "SLURM_GPUS_PER_NODE": "4",
        "TMPDIR": str(tmp_path),
    }
    alone = "--distributed-world-size 1 --distributed-port -1"
    script(
        "examples/openvidial/slurm.sh",
        small / "raw",
        small / "data",
        tmp_path,
        TOY,
        alone,
        bin=str(tmp_path),
        **job,
    )
    cfg = torch.load(tmp_path / "checkpoint_best.pt")["cfg"]
    assert (cfg["task"]["data"], cfg["dataset"]["batch_size"]) == (str(tmp_path / "mmdial-7"), 16)


def test_the_mi_recipe(scenes, tmp_path):
    models = [scenes / name / "checkpoint_best.pt" for name in ("NV", "backward", "coarse")]
    printed = script("examples/openvidial/mi.sh", scenes / "data", *models, tmp_path, GENERATE)
    beam, mi = (
        float(re.search(rf"^\W*{name}\W+(\d+\.\d+)", printed, re.MULTILINE)[1])
        for name in ("beam", "MI")
    )
    assert mi > beam


def test_the_script_from_the_official_download(small, tmp_path):
    downloads = tmp_path / "down loads"
    shutil.copytree(small / "raw", downloads, ignore=shutil.ignore_patterns("*.npy"))
    objects = np.load(small / "raw/train.objects.npy")
    with tarfile.open(downloads / "object_files.tar.gz", "w:gz") as archive:
        for name, values in {"objects": objects, "objects_mask": objects.any(2)}.items():
            values.tofile(tmp_path / name)
            archive.add(tmp_path / name, f"object_files/train.{name}.mmap")
    own = np.ones(objects.shape[:2], bool)
    own.tofile(downloads / "train.objects_mask.mmap")
    assert "objects (default): (84, 4, 32)" in script(
        "preprocess/openvidial.sh", downloads, tmp_path / "data"
    )
    assert (downloads / "train.objects_mask.mmap").read_bytes() == own.tobytes()


def test_the_commands_that_the_manual_shows(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(small / "raw", "RAW")
    lines = [
        line
        for line in shown_commands("docs/openvidial.md")
        if line.startswith(("mmdial", "fairseq-"))
    ]
    assert len(lines) >= 5
    for line in lines:
        command, _, output = line.partition("  # ")[0].partition(" > ")
        if command.startswith("fairseq-train"):
            command += f" {TOY} {'' if 'discriminator' in command else DECODER}"
        elif command.startswith(("fairseq-generate", "fairseq-interactive")):
            command += " --max-len-b 5"
        (result,) = run_all([words(command)], stdin="Where are we?\n")
        assert result.code == 0, f"{command}\n{result.err[-3000:]}"
        if output:
            Path(output.strip()).write_text(result.out)


def test_every_training_command_in_the_docs_warms_up():
    pages = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    commands = re.findall("^fairseq-train .*", pages.replace("\\\n", " "), re.MULTILINE)
    assert len(commands) > 10
    assert [
        line for line in commands if not re.search("--lr-scheduler.*--warmup-updates", line)
    ] == []


def test_a_plugins_fusion_gets_mi_and_grounding(scenes, tmp_path):
    plugin, path = f"--user-dir {ROOT}/examples/plugin", tmp_path / "checkpoint_last.pt"
    sizes = f"{DECODER} --encoder-embed-dim 32 --dropout 0 --max-update 250 --disable-validation"
    run(
        "fairseq-train",
        scenes / "data",
        plugin,
        TRAIN,
        "--arch gated_visual",
        sizes,
        "--save-dir",
        tmp_path,
    )
    scorers = (
        f"--backward-model {scenes}/backward/checkpoint_best.pt --nbest-out {tmp_path}/n.jsonl"
    )
    run(
        "fairseq-generate",
        scenes / "data",
        plugin,
        GENERATE,
        "--gen-subset valid --path",
        path,
        scorers,
    )
    assert all(
        row["hypotheses"][0]["backward"] < 0 for row in read_nbest(tmp_path / "n.jsonl").values()
    )
    printed = run(
        "mmdial grounding", scenes / "data", plugin, "--split valid --json --path", path
    ).out
    assert json.loads(printed)["nll_gain"] > 0.05


def test_a_plugins_term_is_weighed_and_tuned(scenes, tmp_path):
    flags = f"--user-dir {ROOT}/examples/plugin --mi-terms novelty --mi-weights 1,0,0,3"
    model, out = scenes / "NV/checkpoint_best.pt", tmp_path / "n.jsonl"
    command = ("fairseq-generate", scenes / "data", GENERATE, "--gen-subset valid --path", model)
    run(*command, flags, "--nbest-out", out)

    seen = set()
    for row in read_nbest(out).values():
        said = " ".join(row["context"]).split()
        for each in row["hypotheses"]:
            new = [word not in said for word in each["text"].split()]
            assert each["own"] == {"novelty": pytest.approx(np.mean(new))}
            assert each["score"] == pytest.approx(
                (each["forward"] + 3 * np.mean(new)) / 4, abs=1e-5
            )
            seen.add(each["own"]["novelty"])
    assert len(seen) > 3
    assert run("mmdial tune", out).out.split()[-1].count(",") == 3


def test_a_plugins_task_trains_and_generates_its_own_examples(tmp_path):
    lines = ["Who is there?", "Only me.", "Come in.", "Is it cold?", "Very."]
    for split in ("train", "valid"):
        write_raw(tmp_path / "raw", lines, [[0, 1, 2, 3, 4]], split)
    run("mmdial prepare openvidial", tmp_path / "raw", tmp_path / "data")
    task = f"--user-dir {ROOT}/examples/plugin --task answer_questions"
    ending = ("--arch no_visual --max-update 1 --save-dir", tmp_path)
    run("fairseq-train", tmp_path / "data", TRAIN, DECODER, task, *ending)
    model = ("--gen-subset valid --path", tmp_path / "checkpoint_last.pt")
    printed = run("fairseq-generate", tmp_path / "data", GENERATE, task, *model).out
    assert sorted(field(printed, "T").values()) == ["Only me.", "Very."]


def test_the_fusion_the_term_and_the_task_of_the_architecture_page(small, tmp_path):
    plugin = tmp_path / "from_the_manual"
    plugin.mkdir()
    shutil.copy(ROOT / "examples/plugin/__init__.py", plugin)
    for number, code in enumerate(blocks("architecture.md", "python")):
        (plugin / f"part{number}.py").write_text(code)
    task = (small / "data", "--task long_replies --min-tokens 4 --user-dir", plugin)
    ending = ("--arch image_first --max-update 1 --save-dir", tmp_path)
    run("fairseq-train", TRAIN, DECODER, *task, *ending)
    mi = ("--mi-terms words --mi-weights 0.9,0.1 --nbest-out", tmp_path / "n.jsonl")
    run("fairseq-generate", GENERATE, *task, "--path", tmp_path / "checkpoint_last.pt", *mi)

    (first, *_) = read_nbest(tmp_path / "n.jsonl").values()
    assert all(h["own"] == {"words": len(h["text"].split()) / 10} for h in first["hypotheses"])
