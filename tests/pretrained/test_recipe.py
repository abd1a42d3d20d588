import json
import re
import subprocess
import sys

from tests.commands import ROOT, run, shown_commands
from tests.openvidial.helpers import DECODER, GENERATE, TRAIN, read_nbest
from tests.openvidial.test_recipes import script
from tests.visdial.uneven import document, make_dialogs, write_json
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
        "DECODER": tiny / "llama",
        "ENCODER": tiny / "bert",
        "BACKBONE": tmp_path / "backbone",
        "DETECTOR": tmp_path / "detector",
    }
    variables = {name: str(path) for name, path in folders.items()} | {
        "UPDATES": "1",
        "DECODER_UPDATES": "2",
        "SPLITS": "unseen",
        "SHARDS": "2",
        "MIN_DIST2": "0",
        "COLUMNS": "200",
    }
    recipe = ("examples/openvidial/photobook.sh", logs, tmp_path / "work", "--num-workers 0")

    printed = script(*recipe, **variables)

    rows = re.findall(
        r"^(NV|CV|FV|decoder|sampled|tuned|prompted)\S* +[\d.]+", printed, re.MULTILINE
    )
    assert rows == ["NV", "CV", "FV", "decoder", "sampled", "tuned", "tuned", "CV", "prompted"]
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


def test_the_readme_goes_from_a_csv_file_to_a_chat(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    turns = [("Ross", '"Hi, Joey."'), ("Joey", "How you doin?")]
    rows = [f"{episode},{who},{text}" for episode in range(20) for who, text in turns]
    (tmp_path / "friends.csv").write_text("\n".join(["episode,speaker,text", *rows]))
    lines = [line for line in shown_commands("README.md") if not line.startswith("make")]
    assert len(lines) <= 5
    for line in lines:
        if line.startswith("fairseq-train"):
            line += f" --pretrained {tiny / 'llama'} --lr 3e-2 --max-update 60 --batch-size 16"
            line += " --num-workers 0 --save-interval 99"
        done = run(line, "--min-len 1" * ("export" in line), stdin="/as Joey\nHi, Joey.\n")
    assert (done.out, done.err) == ("Joey> How you doin?\n", "")


def test_the_anti_language_model_reranks(tiny, small, tmp_path, monkeypatch):
    monkeypatch.setenv("LANGUAGE_MODEL", str(tiny / "llama"))
    run(
        "fairseq-train",
        small / "data",
        TRAIN,
        DECODER,
        "--arch no_visual --max-update 1 --save-dir",
        tmp_path,
    )
    flags = f"--user-dir {ROOT}/examples/plugin --mi-terms language_model --mi-weights 0,-1"
    files = "--path", tmp_path / "checkpoint_last.pt", "--nbest-out", tmp_path / "n.jsonl"
    run("fairseq-generate", small / "data", GENERATE, flags, *files)
    for row in read_nbest(tmp_path / "n.jsonl").values():
        fluencies = [each["own"]["language_model"] for each in row["hypotheses"]]
        assert fluencies == sorted(fluencies) and fluencies[0] < fluencies[-1] < 0


def test_the_visdial_recipe_ends_in_each_term_alone_and_two_sets_of_weights(tiny, uneven, tmp_path):
    dialogs = make_dialogs(12)
    for turn in (turn for dialog in dialogs for turn in dialog["rounds"]):
        turn["options"] = []
    files = [write_json(tmp_path / "own.json", document(dialogs))]
    files += [uneven / "valid/dialogs.json", uneven / "valid/dense.json", tmp_path]
    variables = {"ENCODER": str(tiny / "bert"), "HELD": "4"}
    printed = script("examples/visdial/mi.sh", *files, "--max-update 1", **variables)
    assert len(re.findall(r"^--mi-weights (?:[-\d.]+,){15}", printed, re.MULTILINE)) == 2
    assert all(
        f"{term} only" in printed for term in ("backward", "dualvd", "classifier", "caption")
    )
    held = json.loads((tmp_path / "near.json").read_text())["data"]
    for turn in (turn for dialog in held["dialogs"] for turn in dialog["dialog"]):
        options = [held["answers"][place] for place in turn["answer_options"]]
        assert len(set(options)) == len(options) and turn["answer"] in turn["answer_options"]
