"""On the demo's scenes, each architecture learns what it can see, and uses what it has learned."""

import json

import pytest

from mmdial_fairseq.checkpoint.loading import load_checkpoint
from mmdial_fairseq.demo.visdial import SYSTEMS, TRAINING, accuracy_by_kind, written_accuracy
from mmdial_fairseq.evaluation.grounding import visdial_grounding
from mmdial_fairseq.evaluation.submission import write_submission
from tests.commands import run
from tests.openvidial.helpers import read_nbest

SEES = {
    "dualvd": {"objects", "relations", "captions"},
    "dualvd_no_elmo": {"objects", "relations", "captions"},
    "dualvd_vismod": {"objects", "relations"},
    "dualvd_relrep": {"objects", "relations"},
    "dualvd_visnorel": {"objects"},
    "dualvd_objrep": {"objects"},
    "dualvd_semmod": {"captions"},
    "dualvd_locap": {"captions"},
    "dualvd_glcap": set(),
}
# RelRep's mean over all objects dilutes the gradient, and at the demo's rate some seeds stall.
OWN_FLAGS = {"dualvd_relrep": "--lr 0.01 --clip-norm 1"}


@pytest.mark.parametrize("arch", SEES)
def test_each_architecture_learns_the_kinds_it_can_see_and_no_others(demo, tmp_path, arch):
    submission = demo / f"{arch}.json"
    if arch not in SYSTEMS:
        submission = tmp_path / "ranks.json"
        run(
            "fairseq-train",
            demo / "data",
            TRAINING,
            f"--arch {arch} {OWN_FLAGS.get(arch, '')} --save-dir",
            tmp_path,
        )
        models, task = load_checkpoint(tmp_path / "checkpoint_best.pt")
        task.load_dataset("test")
        dataset = task.dataset("test")
        write_submission(
            submission, dataset.corpus.dialogs, task.ranker(models, dataset).over(dataset, 100)
        )

    for kind, accuracy in accuracy_by_kind(demo / "raw/test.json", submission).items():
        assert accuracy > 0.8 if kind in {"history", *SEES[arch]} else accuracy < 0.45, kind


def test_grounding_finds_the_inputs_that_a_model_uses(demo):
    printed = run(
        "mmdial grounding", demo / "data", "--json --path", demo / "dualvd/checkpoint_best.pt"
    ).out
    report = json.loads(printed)
    assert report["mrr"] > 0.95
    for name in ("objects", "relations", "captions", "history"):
        assert report["intervals"][f"mrr_fall_{name}"][0] > 0.03

    models, task = load_checkpoint(demo / "dualvd_glcap/checkpoint_best.pt")
    _, falls = visdial_grounding(models, task, "valid", 50)
    assert list(falls) == ["captions", "history"]
    assert abs(falls["captions"].value) < 0.03 and falls["history"].interval[0] > 0.05


def test_explain_shows_the_object_relation_and_caption_that_a_question_is_about(demo):
    printed = run(
        "mmdial explain",
        demo / "data",
        "--dialogs 30 --json --path",
        demo / "dualvd/checkpoint_best.pt",
    ).out
    turns = [turn for dialog in json.loads(printed) for turn in dialog["rounds"]]

    def share(word, holds):
        asked = [turn for turn in turns if word in turn["question"]]
        return sum(
            holds(turn, turn["question"].split()[-1][:-1], turn["answers"][0]["text"])
            for turn in asked
        ) / len(asked)

    def strongest(turn):
        return max(turn["captions"], key=lambda caption: caption["weight"])["text"]

    assert (
        share("material", lambda turn, shape, answer: strongest(turn) == f"a {answer} {shape}")
        > 0.75
    )
    assert (
        share(
            "colour",
            lambda turn, shape, _: shape in (turn["object"]["label"], turn["related"][0]["label"]),
        )
        > 0.75
    )
    assert (
        share(
            "touches",
            lambda turn, _, answer: (
                answer in (turn["object"]["label"], turn["related"][0]["label"])
            ),
        )
        > 0.75
    )
    assert (demo / "explain.html").read_text().count("data:image/jpeg") == 3


def test_written_answers_are_right_about_what_the_generator_sees(demo):
    rows = list(read_nbest(demo / "written.jsonl").values())
    for kind, accuracy in written_accuracy(rows).items():
        assert accuracy > 0.8 if kind in ("objects", "history") else accuracy < 0.55, kind
    path = demo / "fine_visual/checkpoint_best.pt"
    report = json.loads(run("mmdial grounding", demo / "data", "--json --path", path).out)
    assert report["intervals"]["nll_gain"][0] > 0.1
