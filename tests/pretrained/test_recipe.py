import json
import re
import subprocess
import sys

from tests.commands import ROOT
from tests.openvidial.test_recipes import script
from tests.vision import tiny_models
from tests.vision.corpora import picture


def test_from_chat_logs_to_the_table_and_again_with_nothing_to_do(tiny, tmp_path):
    logs = tmp_path / "logs"
    logs.mkdir()
    tiny_models.save_all(tmp_path)
    for number, split in enumerate(("train", "valid", "unseen")):
        rows = []
        for photo in range(2 * number, 2 * number + 2):
            picture(photo).save(logs / f"{photo}.jpg")
            turns = [{"text": f"Do you have {photo}?"}, {"text": "Yes, I do."}]
            rows.append(json.dumps({"image": f"{photo}.jpg", "turns": turns}))
        (logs / f"{split}.jsonl").write_text("\n".join(rows))
    folders = {
        "GENERATOR": tiny / "bart",
        "ENCODER": tiny / "bert",
        "BACKBONE": tmp_path / "backbone",
        "DETECTOR": tmp_path / "detector",
    }
    variables = {name: str(path) for name, path in folders.items()} | {
        "UPDATES": "1",
        "SPLITS": "unseen",
        "SHARDS": "2",
    }
    recipe = ("examples/openvidial/photobook.sh", logs, tmp_path / "work", "--num-workers 0")

    printed = script(*recipe, **variables)

    rows = re.findall(r"^(NV|CV|FV|tuned|prompted) +[\d.]+", printed, re.MULTILINE)
    assert rows == ["NV", "CV", "FV", *["tuned"] * 4, "prompted"]
    assert re.search(r"discriminator, unseen: accuracy [\d.]+", printed)
    assert script(*recipe, **variables | {"GENERATOR": "never/loaded"}) == printed


def test_held_out_themes_share_no_photo_with_train(real_data, tmp_path):
    holding = ROOT / "examples/openvidial/hold_out_themes.py"
    subprocess.run([sys.executable, holding, real_data / "photobook", "3", tmp_path], check=True)
    train, held = (
        set(re.findall(r"\d+\.jpg", (tmp_path / f"{name}.jsonl").read_text()))
        for name in ("train", "held")
    )
    assert len(train) > len(held) > 20 and not train & held
