"""docs/features.md word for word, with flags added that make everything tiny."""

import json
import shutil

from mmdial_fairseq.data.manifest import Manifest
from tests.commands import run, shown_commands
from tests.vision.corpora import write_dialogs, write_split
from tests.vision.scenes import write_scenes
from tests.vision.tutorial import blocks, inside


def test_its_commands_and_its_code_run(mmdial, models, tiny, tmp_path):
    write_split(tmp_path / "RAW", [1, 2])
    (tmp_path / "GQA").mkdir()
    write_scenes(tmp_path / "GQA")
    shutil.copytree(tmp_path / "GQA/images", tmp_path / "IMAGES")
    write_dialogs(tmp_path / "train.json")
    added = {"extract": tiny, "vectors": ["--model", models / "text_encoder"], "prepare": []}
    # The encoder comes later on the page than its use.
    lines = sorted(shown_commands("docs/features.md"), key=lambda line: "GQA" not in line)
    with inside(tmp_path):
        for line in lines:
            program, command, flags = line.partition("#")[0].split(maxsplit=2)
            if program == "mmdial":
                mmdial(command, flags, *added[command])
            else:
                run(line, "--hidden-dim 8 --embed-dim 4 --relation-dim 4 --num-workers 0")
        (code,), names = blocks("features.md", "python"), {}
        exec(code, names)

    assert names["predicates"].shape == (4, 4)
    assert {path.name for path in (tmp_path / "RAW").glob("*.h5")} == {
        "train.features.h5",
        "train.objects.h5",
        "train.features.convnext.h5",
    }
    manifest = Manifest.load(tmp_path / "DATA")
    assert set(manifest.split("train").features["default"]) == {"objects", "boxes", "relations"}
    (width,) = {len(v) for v in json.loads((tmp_path / "words.json").read_text()).values()}
    assert manifest.extra["word_vectors"] == {"elmo": width}
