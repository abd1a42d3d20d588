"""Exported folders, and the API's settings for each call."""

import shutil

import numpy as np
import pytest
import torch

import mmdial_fairseq
from mmdial_fairseq.errors import InputError
from tests.commands import refused, run
from tests.openvidial.helpers import GENERATE, QUIET, field, weights

CONTEXT = ["Hi, I am Ada. Where are we?"]
IMAGE = {"features": np.linspace(-1, 1, 32), "objects": np.eye(3, 32)}


def checkpoint(scenes, name):
    return scenes / name / "checkpoint_best.pt"


@pytest.fixture(scope="module")
def folder(once, scenes):
    """Exported from copies, which are then deleted, and moved."""

    def build(work):
        names = "FV", "backward", "coarse", "fine"
        a, b, c, d = (shutil.copy(checkpoint(scenes, n), work / f"{n}.pt") for n in names)
        flags = f"--backward-model {b} --discriminator {c}:{d} --mi-weights 4,1,2,3 --beam 3"
        run("mmdial export", work / "first", "--path", a, flags, "--no-repeat-ngram-size 2")
        for path in (a, b, c, d):
            path.unlink()
        (work / "first").rename(work / "model")

    return once("exported", build) / "model"


@pytest.fixture(scope="module")
def model(scenes):
    return mmdial_fairseq.load(checkpoint(scenes, "CV"), precision="fp32")


def test_a_folder_gives_the_replies_of_its_checkpoints(scenes, folder):
    original = mmdial_fairseq.load(
        checkpoint(scenes, "FV"),
        backward_model=checkpoint(scenes, "backward"),
        discriminator=[checkpoint(scenes, "coarse"), checkpoint(scenes, "fine")],
        mi_weights=(4, 1, 2, 3),
        beam=3,
        no_repeat_ngram_size=2,
    )
    assert mmdial_fairseq.load(folder).reply(CONTEXT, IMAGE) == original.reply(CONTEXT, IMAGE)
    assert len(mmdial_fairseq.load(folder, beam=4).reply(CONTEXT).hypotheses) == 4
    assert (
        run("mmdial chat", folder, stdin=CONTEXT[0]).out == f"bot> {original.reply(CONTEXT).text}\n"
    )


def test_a_folder_holds_only_weights_json_and_a_card(scenes, folder):
    assert {path.suffix for path in folder.iterdir()} == {".safetensors", ".json", ".md"}
    stored = sum(
        {w.data_ptr(): w.nbytes for w in weights(checkpoint(scenes, "FV")).values()}.values()
    )
    assert stored < (folder / "model.safetensors").stat().st_size < stored + 50_000
    assert "fine\\_visual" in (folder / "README.md").read_text()
    for path in folder.iterdir():
        assert str(scenes.parent.parent).encode() not in path.read_bytes(), path


def test_fine_tuning_and_generating_start_from_a_folder(scenes, small, folder, tmp_path):
    run("mmdial prepare openvidial", small / "raw", tmp_path / "data", "--tokenizer-from", folder)
    flags = "--arch fine_visual --optimizer adam --lr 0 --batch-size 8 --max-update 1 --save-dir"
    run("fairseq-train", tmp_path / "data", QUIET, flags, tmp_path, "--finetune-from-model", folder)
    before, after = weights(checkpoint(scenes, "FV")), weights(tmp_path / "checkpoint_last.pt")
    assert all(torch.equal(before[name], after[name]) for name in before)

    generate = "fairseq-generate", tmp_path / "data", GENERATE, "--path"
    found = run(*generate, folder / "model.safetensors").out
    assert field(found, "P") == field(run(*generate, checkpoint(scenes, "FV")).out, "P")
    assert "model.safetensors" in refused(*generate, folder)


def test_export_replaces_only_an_earlier_export_and_only_when_told(scenes, folder, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    path = "--path", checkpoint(scenes, "NV")
    assert "holds other files" in refused("mmdial export", tmp_path, *path, "--overwrite")
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    assert "--overwrite" in refused("mmdial export", tmp_path, *path)
    run("mmdial export", tmp_path, *path, "--overwrite")
    kept = {"notes.txt", "README.md", "mmdial.json", "model.json", "model.safetensors"}
    assert {each.name for each in tmp_path.iterdir()} == kept
    assert "cannot generate" in refused(
        "mmdial export", tmp_path / "x", "--path", checkpoint(scenes, "fine")
    )
    assert not (tmp_path / "x").exists()


@pytest.mark.parametrize("name", ["mmdial.json", "model.json", "discriminator-2.safetensors"])
def test_a_folder_that_is_cut_off_is_refused(folder, tmp_path, name):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_bytes((folder / name).read_bytes()[:-40])
    with pytest.raises(InputError, match=name):
        mmdial_fairseq.load(tmp_path)


def test_score_is_what_the_search_gives_the_same_reply(folder):
    model = mmdial_fairseq.load(folder, precision="fp32")
    best = model.reply(CONTEXT, IMAGE).hypotheses[0]
    assert model.score(CONTEXT, best.text, IMAGE) == pytest.approx(best.score, abs=1e-4)
    same, other = model.score_all(CONTEXT, [best.text, "You are Ben."], IMAGE)
    assert same.terms == pytest.approx(best.terms, abs=1e-4) and other.score < same.score


def test_settings_and_a_prefix_hold_for_one_call(model):
    plain = model.reply(CONTEXT, IMAGE)
    changed = model.reply(CONTEXT, IMAGE, beam=2, prefix="The ball")
    assert [each.text[:8] for each in changed.hypotheses] == ["The ball"] * 2
    assert model.reply(CONTEXT, IMAGE) == plain and not plain.text.startswith("The ball")
    with pytest.raises(InputError, match="takes no beams"):
        model.reply(CONTEXT, beams=2)


def test_a_seed_repeats_samples_and_leaves_the_callers_numbers_alone(scenes, model):
    flags, state = {"sampling": True, "temperature": 3, "max_len_b": 9}, torch.get_rng_state()
    first, again, other = (model.reply(CONTEXT, seed=seed, **flags) for seed in (1, 1, 2))
    assert first == again != other and torch.equal(state, torch.get_rng_state())
    chat = "mmdial chat", checkpoint(scenes, "NV"), "--sampling --temperature 2 --beam 1 --seed 3"
    lines, same = (run(*chat, stdin="Hi\n/reset\nHi\n").out.splitlines() for _ in range(2))
    assert lines == same and lines[0] != lines[1]


def test_a_function_joins_mi_with_a_negative_weight(scenes):
    def beach(turns, reply):
        return float(turns == CONTEXT and "beach" in reply)

    for weight in (9, -9):
        model = mmdial_fairseq.load(
            checkpoint(scenes, "NV"), mi_terms=[beach], mi_weights=(1, weight)
        )
        best = model.reply(CONTEXT).hypotheses[0]
        assert best.own == {"beach": weight > 0} and ("beach" in best.text) == (weight > 0)
    with pytest.raises(InputError, match="finite number"):
        mmdial_fairseq.load(checkpoint(scenes, "NV"), mi_terms=lambda *_: None).reply(CONTEXT)


def test_size_sets_the_flags_that_are_left_out(small, tmp_path):
    flags = f"{QUIET} --arch no_visual --optimizer adam --batch-size 8 --save-dir {tmp_path}"
    run("fairseq-train", small / "data", flags, "--size small --decoder-layers 1 --max-update 1")
    run("fairseq-train", small / "data", flags, "--max-update 2")
    config = torch.load(tmp_path / "checkpoint_last.pt")["cfg"]["model"]
    assert [config[k] for k in ("encoder_embed_dim", "encoder_layers", "decoder_layers")] == [
        128,
        2,
        1,
    ]
    assert "has small" in refused("fairseq-train", small / "data", flags, "--size tiny")
