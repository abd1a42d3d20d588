"""What `mmdial prepare visdial` makes of good files, and what it leaves when it is stopped."""

import errno
import json
import os
import shutil
from collections import Counter
from itertools import count

import numpy as np
import pytest
import torch

from mmdial_fairseq.data.manifest import Manifest
from mmdial_fairseq.data.visdial.corpus import Corpus, dialogs_path
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.metrics.ranking import ranks_of
from mmdial_fairseq.prepare.visdial.check import report
from mmdial_fairseq.prepare.visdial.dialogs import read_dialogs
from mmdial_fairseq.prepare.visdial.options import with_built_options
from tests.commands import refused, run
from tests.visdial.uneven import (
    TINY,
    build,
    document,
    make_dialogs,
    prepare,
    scores_of,
    whole_batch,
    write_files,
    write_json,
)


def test_the_command_reads_every_kind_of_file_and_training_starts_from_the_vectors(tmp_path):
    files, data = write_files(tmp_path / "mes données", make_dialogs()), tmp_path / "le data"
    (tmp_path / "glove.txt").write_text("cat 1 2 3 4\ndog -1 -2 -3 -4\n")
    flags = [
        part
        for name in ("features", "captions", "dense", "elmo")
        for part in (f"--{name}", files[name])
    ]
    command = [
        "mmdial prepare visdial",
        files["dialogs"],
        data,
        *flags,
        "--glove",
        tmp_path / "glove.txt",
    ]
    assert "Prepare --split train first" in refused(*command, "--split val")

    summary = run(*command, "--split train --copy-features").out
    shutil.rmtree(tmp_path / "mes données")
    run(
        "fairseq-train",
        data,
        TINY,
        "--arch dualvd --lr 0 --batch-size 7 --max-update 1 --disable-validation --save-dir",
        tmp_path,
    )

    assert "7 dialogs, 18 rounds" in summary and "glove: 4 wide, for 2 of them" in summary
    weights = torch.load(tmp_path / "checkpoint_last.pt")["model"]
    cat, a = map(Manifest.load(data).vocabulary.symbols.index, ("cat", "a"))
    assert weights["embed.trained.weight"][cat].tolist() == [1, 2, 3, 4]
    assert (
        weights["embed.trained.weight"][a].abs().min() > 0 == weights["embed.elmo"][a].abs().max()
    )
    assert weights["embed.elmo"][cat].tolist() == pytest.approx(
        np.random.default_rng(1).normal(size=3)
    )


def test_the_vocabulary_counts_what_was_said_and_not_the_options(tmp_path):
    dialogs = make_dialogs()
    for number, turn in enumerate(turn for dialog in dialogs for turn in dialog["rounds"]):
        turn["question"] = "often" if number < 5 else "seldom" if number < 9 else ""
        turn["options"].append("offered")
    data = prepare(tmp_path, dialogs, min_count=5, dense=None)
    assert {"often", "seldom", "offered"} & set(Manifest.load(data).vocabulary.symbols) == {"often"}


def test_empty_sentences_are_valid(tmp_path):
    dialogs = make_dialogs()
    dialogs[0].update(
        caption="", rounds=[{"question": "", "answer": " ", "options": ["yes", " "]}] * 2
    )
    task, model = build(prepare(tmp_path, dialogs))
    assert scores_of(model, whole_batch(task))[:2, :2].isfinite().all()


def test_built_options_follow_visdials_recipe(tmp_path):
    turns = [
        {
            "question": f"{topic} {number}",
            "answer": "yes" if number < 5 else f"{topic} answer {number}",
            "options": [],
        }
        for topic in ("how many", "what colour", "where is", "who is")
        for number in range(50)
    ]
    turns[-1]["answer"] = None
    dialogs = read_dialogs(
        write_json(tmp_path / "d.json", document([{"image_id": 1, "caption": "", "rounds": turns}]))
    )

    built, again, other = (with_built_options(dialogs, 20, seed) for seed in (1, 1, 2))

    assert (built.options.values == again.options.values).all() and (
        built.options.values != other.options.values
    ).any()
    same_topic = []
    for number, turn in enumerate(turns[:-1]):
        options = [built.text(option) for option in built.options[number]]
        assert (
            len(set(options)) == 20
            and "yes" in options
            and options[built.truth[number]] == turn["answer"]
        )
        same_topic.append(sum(option.startswith(turn["question"][:6]) for option in options))
    assert 9 < np.mean(same_topic) < 16 and built.truth[-1] == -1
    assert max(Counter(built.truth.tolist()).values()) < 25


def test_a_vocabulary_is_replaced_only_when_asked_and_feature_sets_accumulate(tmp_path):
    prepare(tmp_path, make_dialogs())
    prepare(tmp_path, make_dialogs(seed=1), "dev")
    data = prepare(
        tmp_path, make_dialogs(), datasets=["boxes"], copy_features=True, feature_set="boxes"
    )
    assert list(Manifest.load(data).splits) == ["train", "valid"]
    assert (
        "relations" in build(data)[1].needs and "boxes" in build(data, feature_set="boxes")[1].needs
    )

    with pytest.raises(InputError, match=r"another vocabulary.*--overwrite"):
        prepare(tmp_path, make_dialogs(seed=2))
    assert list(Manifest.load(prepare(tmp_path, make_dialogs(seed=2), overwrite=True)).splits) == [
        "train"
    ]
    with pytest.raises(InputError, match="only letters"):
        prepare(tmp_path, make_dialogs(), feature_set="../elsewhere")


@pytest.mark.parametrize("function", [(os, "replace"), (np, "save")])
def test_a_failure_at_any_write_keeps_the_other_splits_and_a_rerun_finishes(
    tmp_path, monkeypatch, function
):
    valid, original = make_dialogs(9, seed=1), getattr(*function)
    for step in count():
        folder, calls = tmp_path / str(step), count()
        data = prepare(folder, make_dialogs())

        def failing(*args, step=step, calls=calls):
            if next(calls) >= step:
                raise OSError(errno.ENOSPC, "No space left on device")
            return original(*args)

        with monkeypatch.context() as patch:
            patch.setattr(*function, failing)
            try:
                prepare(folder, valid, "valid", copy_features=True)
                break
            except OSError:
                pass
        assert list(Manifest.load(data).splits) == ["train"]
        assert len(whole_batch(build(data)[0])["id"]) == 18
        prepare(folder, valid, "valid", copy_features=True)
        assert len(whole_batch(build(data)[0], "valid")["id"]) == 23
    assert step > 3


def test_the_real_files(real_data, tmp_path):
    raw, data = real_data / "visdial", tmp_path / "data"
    for split, name, more in (
        ("train", "train_without_options", []),
        ("val", "val", ["--dense", raw / "val_dense_annotations.json"]),
        ("test", "test", []),
    ):
        run("mmdial prepare visdial", raw / f"{name}.json", data, f"--split {split}", *more)
    manifest = Manifest.load(data)
    assert [split.counts["rounds with options"] for split in manifest.splits.values()] == [
        18510,
        1450,
        50,
    ]

    # Ranking by how often train gives each answer is known to score an MRR of 0.287.
    train, valid = (Corpus.load(dialogs_path(manifest, split)) for split in ("train", "valid"))
    uses, dialogs = Counter(map(train.dialogs.text, train.dialogs.answers)), valid.dialogs
    submission = []
    for turn, (image_id, round_id) in enumerate(dialogs.names(dialogs.asked())):
        scores = np.array([uses[dialogs.text(option)] for option in dialogs.options[turn]])
        ranks = ranks_of(scores, valid.tiebreaks[dialogs.options[turn]]).tolist()
        submission.append({"image_id": image_id, "round_id": round_id, "ranks": ranks})
    scored = run(
        "mmdial score-ranks --json",
        write_json(tmp_path / "r.json", submission),
        "--dialogs",
        data / "valid.dialogs",
    )
    assert json.loads(scored.out)["mrr"] == pytest.approx(0.287, abs=0.002)
    assert json.loads(scored.out)["ndcg_rounds"] == 97


def test_check_describes_a_directory_and_finds_faults(tmp_path):
    prepare(tmp_path, make_dialogs())
    dialogs = make_dialogs(2)
    for dialog in dialogs:
        dialog["caption"] = "the big red zebra"
    data = prepare(tmp_path, dialogs, "valid")

    printed = run("mmdial check", data).out

    assert "tokens in captions: mean 4.0, median 4, most 4; unknown words: 25.00%" in printed
    assert "objects (default): (7, 5, 6) float32; of all 7 rows, 1 are empty" in printed
    assert "images in both train and valid: 2\n  image 993\n  image 1000" in printed
    write_files(tmp_path / "valid", make_dialogs(4)[2:])
    with pytest.raises(InputError, match="not the file that DATA was prepared with"):
        list(report(Manifest.load(data), everything=True))
    shutil.copy(data / "valid.dialogs/tiebreaks.npy", data / "train.dialogs")
    assert "train.dialogs is damaged" in refused("mmdial check", data)
