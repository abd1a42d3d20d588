import json
import re

from tests.openvidial.test_recipes import script
from tests.vision import tiny_models
from tests.vision.corpora import picture


def test_from_chat_logs_to_the_table_and_again_with_nothing_to_do(tiny, tmp_path):
    logs = tmp_path / "logs"
    logs.mkdir()
    tiny_models.backbone(tmp_path / "backbone")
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
    }
    variables = {name: str(path) for name, path in folders.items()} | {
        "UPDATES": "1",
        "SPLITS": "unseen",
    }
    recipe = ("examples/openvidial/photobook.sh", logs, tmp_path / "work", "--num-workers 0")

    printed = script(*recipe, **variables)

    assert re.findall(r"^(\w+), unseen: (\w+) [\d.]+$", printed, re.MULTILINE) == [
        ("NV", "bits_per_reply"),
        ("CV", "bits_per_reply"),
        ("discriminator", "accuracy"),
    ]
    assert script(*recipe, **variables | {"GENERATOR": "never/loaded"}) == printed
