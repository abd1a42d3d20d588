"""The scripts, the manual's commands and the example plugin, at toy size."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from PIL import Image

from tests.commands import ROOT, refused, run, shown_commands
from tests.visdial.uneven import TINY, document, make_dialogs, write_files, write_json

TOY = "--hidden-dim 8 --embed-dim 4 --num-workers 0 --max-epoch 1 --log-format json"
RECIPES = ROOT / "examples/visdial"


@pytest.fixture(autouse=True)
def downloads(tmp_path, monkeypatch):
    """The current directory, with files named as the official ones are."""
    monkeypatch.chdir(tmp_path)
    for seed, split in enumerate(("train", "val", "test")):
        files = write_files(tmp_path, make_dialogs(16, seed))
        for version in ("0.9", "1.0"):
            shutil.copy(files["dialogs"], f"visdial_{version}_{split}.json")
        files["features"].rename(f"{split}.h5")
        files["captions"].rename(f"{split}.captions.json")
        files["dense"].rename(
            f"visdial_1.0_{split}_dense_{'annotations' if seed else 'sample'}.json"
        )
    Path("glove.txt").write_text("cat 1 2 3 4\n")


def recorded(script):
    """The commands that a shell script would run. Run from here, they start sooner."""
    Path("bin").mkdir(exist_ok=True)
    for name in ("mmdial", "fairseq-train", "fairseq-validate", "fairseq-generate"):
        Path("bin", name).write_text(f'#!/bin/bash\nprintf "%s\\0" {name} "$@"; echo\n')
        Path("bin", name).chmod(0o755)
    path = f"{Path('bin').absolute()}{os.pathsep}{os.environ['PATH']}"
    printed = subprocess.check_output(
        ["bash", "-ec", script], env=os.environ | {"PATH": path}, text=True
    )
    return [shlex.join(line.split("\0")[:-1]) for line in printed.splitlines()]


def replay(script):
    return [run(line, toy(line)) for line in recorded(script)]


def toy(line):
    if not line.startswith("fairseq-train"):
        return ""
    return TOY if "--arch dualvd" in line else "--num-workers 0 --max-epoch 1"


def test_the_papers_recipe_and_dense_fine_tuning():
    assert len(recorded(f"{ROOT}/preprocess/visdial.sh . data 0.9")) == 2
    train, valid, _ = replay(f"{ROOT}/preprocess/visdial.sh . data")
    assert all(
        text in train.out
        for text in ("8 annotated rounds", "relations (16,", "glove: 4", "elmo: 3")
    )
    assert "8 annotated rounds" in valid.out and "dense captions" in valid.out

    (line,) = recorded(f"{RECIPES}/train.sh data full --log-interval 1")
    result = run(line, TOY, "--max-epoch 0")
    rates = [float(row["lr"]) for row in result.records("update")]
    assert len(result.records("train_loss")) == 16 and len(rates) == 32
    assert rates[0] == pytest.approx(4e-4) and rates[3] == max(rates) == 1e-3
    assert rates[-2] == pytest.approx(3.4e-4, rel=0.01)

    (tuned,) = replay(f"{RECIPES}/finetune_dense.sh data full/checkpoint_best.pt dense")
    assert "train: 8 questions" in tuned.out and 0 < tuned.last("valid_ndcg") <= 1


def test_the_ablations_end_with_their_table(uneven):
    table = replay(f"{RECIPES}/ablations.sh {uneven}/data out")[-1].out
    assert (
        "Minus dualvd" in table
        and "NDCG" in table
        and len(set(re.findall(r"dualvd_\w+", table))) == 8
    )


def test_the_text_only_recipe_holds_dialogs_out_and_builds_options():
    dialogs = make_dialogs(110)
    for turn in (turn for dialog in dialogs for turn in dialog["rounds"]):
        turn["options"] = []
    write_json(Path("own.json"), document(dialogs))
    files = "own.json visdial_1.0_val.json visdial_1.0_val_dense_annotations.json"

    for line in recorded(f"{RECIPES}/text_only.sh {files} out"):
        if line.startswith("mmdial vectors"):  # it downloads a model, and has tests of its own
            shutil.copy("elmo.json", "out/vectors.json")
        else:
            printed = run(line, TOY * line.startswith("fairseq-train")).out

    rest, held = (
        {d["image_id"] for d in json.loads(Path(f"out/{n}.json").read_text())["data"]["dialogs"]}
        for n in ("rest", "held")
    )
    assert (len(rest), len(held), rest & held) == (10, 100, set())
    assert "Minus seed1" in printed and "both" in printed


def test_the_manuals_commands():
    Path("images").mkdir()
    Image.new("RGB", (9, 9)).save("images/1000.png")
    script = "\n".join(shown_commands("docs/visdial.md"))
    printed = "".join(result.out for result in replay(script))
    assert all(text in printed for text in ("| mrr ", "D-0\t", "NDCG"))
    assert (
        Path("explain.html").exists() and len(json.loads(Path("submission.json").read_text())) == 40
    )


def test_a_plugins_visual_module_gets_rank_and_grounding(uneven, tmp_path):
    plugin, data = ["--user-dir", ROOT / "examples/plugin"], uneven / "data"
    trained = run(
        "fairseq-train",
        data,
        *plugin,
        TINY,
        "--arch dualvd_strongest --dropout 0 --batch-size 7 --max-epoch 15 --no-last-checkpoints",
    )
    model = ["--path checkpoints/checkpoint_best.pt --split valid --precision fp32"]

    run("mmdial rank", data, *model, *plugin, "--out ranks.json")
    scores = json.loads(
        run("mmdial score-ranks ranks.json --json --dialogs", uneven / "valid/dialogs.json").out
    )
    grounding = json.loads(run("mmdial grounding", data, *model, *plugin, "--json").out)

    assert trained.last("train_loss") < float(trained.records("train_loss")[0]["train_loss"])
    assert grounding["mrr"] == pytest.approx(scores["mrr"])
    assert "mrr_fall_objects" in grounding and "mrr_fall_relations" not in grounding
    assert "--user-dir" in refused("mmdial rank", data, *model, "--out ranks.json")
