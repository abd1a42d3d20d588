"""`mmdial grounding` on the demo's generators. DualVD's is tested with its own demo."""

import json
import math
import re

import pytest

from mmdial_fairseq.evaluation.outputs import read_output
from tests.commands import refused, run


def checkpoints(scenes, *names):
    return ":".join(str(scenes / name / "checkpoint_best.pt") for name in names)


def grounding(scenes, *names, flags="--json"):
    path = f"--path '{checkpoints(scenes, *names)}'"
    return run(
        "mmdial grounding", scenes / "data", path, "--split test --precision fp32", flags
    ).out


def test_a_blind_model_gains_exactly_nothing(scenes):
    result = json.loads(grounding(scenes, "NV"))
    assert (result["nll_gain"], result["intervals"]["nll_gain"]) == (0, [0, 0])


@pytest.mark.parametrize("name", ["CV", "FV"])
def test_a_model_that_looks_gains_clearly(scenes, name):
    assert json.loads(grounding(scenes, name))["intervals"]["nll_gain"][0] > 0.2


def test_an_ensembles_loss_is_what_fairseq_gives_the_references(scenes, tmp_path):
    scored = run(
        "fairseq-generate",
        scenes / "data",
        "--task openvidial --score-reference --precision fp32 --num-workers 0",
        f"--path '{checkpoints(scenes, 'NV', 'CV')}'",
    )
    bits = [
        float(p) for line in re.findall(r"^P-\d+\t(.*)", scored.out, re.M) for p in line.split()
    ]

    (tmp_path / "references.out").write_text(scored.out, encoding="utf-8")
    assert all(r.text == r.reference for r in read_output(tmp_path / "references.out").replies)

    table = grounding(scenes, "NV", "CV", flags="--format markdown")

    loss = float(re.search(r"\| own \| (\S+)", table)[1])
    assert loss == pytest.approx(-math.log(2) * sum(bits) / len(bits), abs=2e-4)


def test_a_scorer_is_refused(scenes):
    path = scenes / "coarse" / "checkpoint_best.pt"
    assert "Give --path a generator" in refused("mmdial grounding", scenes / "data", "--path", path)
