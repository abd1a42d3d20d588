"""The ranking metrics against their definitions, and `mmdial score-ranks`."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.evaluation.submission import round_counts, score_ranks
from mmdial_fairseq.metrics.ranking import ranks_of
from mmdial_fairseq.prepare.visdial.annotations import read_ranks, with_relevance
from mmdial_fairseq.prepare.visdial.dialogs import read_dialogs
from tests.commands import run
from tests.visdial.uneven import make_dialogs, textbook_metrics, write_files, write_json


def random_submission(dialogs, seed):
    random = np.random.default_rng(seed)
    return [
        {
            "image_id": dialog["image_id"],
            "round_id": number,
            "ranks": (random.permutation(len(turn["options"])) + 1).tolist(),
        }
        for dialog in dialogs
        for number, turn in enumerate(dialog["rounds"], 1)
    ]


@given(
    st.lists(
        st.tuples(st.sampled_from([-math.inf, 0.0, 1.0, 2.5]), st.integers(0, 99)),
        min_size=1,
        unique=True,
    )
)
def test_ranks_follow_scores_and_then_tiebreaks(options):
    order = sorted(options, key=lambda option: (-option[0], option[1]))
    assert ranks_of(*map(np.array, zip(*options, strict=True))).tolist() == [
        order.index(o) + 1 for o in options
    ]


@pytest.mark.parametrize("seed", range(4))
def test_metrics_equal_their_definitions_in_any_order_of_entries(tmp_path, seed):
    dialogs = make_dialogs(seed=seed)
    irrelevant = dialogs[1]["rounds"][0]
    irrelevant["relevance"] = [0] * len(irrelevant["options"])
    files, submission = write_files(tmp_path, dialogs), random_submission(dialogs, seed)
    split = with_relevance(read_dialogs(files["dialogs"]), files["dense"])

    scores = score_ranks(
        split, read_ranks(split, write_json(tmp_path / "r.json", submission[::-1]))
    )

    assert {name: s.value for name, s in scores.items()} == pytest.approx(
        textbook_metrics(dialogs, submission)
    )
    assert round_counts(split) == {"rounds": 18, "ndcg_rounds": 4, "ndcg_left_out": 1}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda s: s.pop(4), r"1 of 18 rounds are missing, the first being image 993, round 2"),
        (lambda s: s.append(s[0]), "entry 18: image 1000, round 1 is listed twice"),
        (
            lambda s: s[1].update(ranks=[r - 1 for r in s[1]["ranks"]]),
            r"entry 1 \(image 1000, round 2\).*from 1 to",
        ),
        (lambda s: s[1].update(ranks=[1] * len(s[1]["ranks"])), "each number from 1 to"),
        (lambda s: s[1]["ranks"].pop(), "values, but the round has"),
        (lambda s: s[1].update(ranks=["first"] * len(s[1]["ranks"])), "only numbers"),
        (lambda s: s[2].update(round_id=0), '"round_id" must be a whole number from 1 to 3'),
        (lambda s: s[2].pop("ranks"), 'entry 2: expected an object with "ranks"'),
        (lambda s: [entry.update(image_id=5) for entry in s], "another split"),
        (lambda s: s.append(s[0] | {"image_id": 5}), "1 of 19 entries are for images .* being 5"),
    ],
)
def test_a_faulty_submission_is_refused(uneven, tmp_path, spoil, message):
    submission = random_submission(make_dialogs(), 0)
    spoil(submission)
    with pytest.raises(InputError, match=rf"r\.json.*{message}"):
        read_ranks(
            read_dialogs(uneven / "train/dialogs.json"), write_json(tmp_path / "r.json", submission)
        )


def test_score_ranks_compares_systems_without_importing_torch(tmp_path):
    dialogs = make_dialogs(40)
    files, guess = write_files(tmp_path, dialogs), random_submission(dialogs, 0)
    perfect = json.loads(json.dumps(guess))
    for entry, turn in zip(perfect, (t for d in dialogs for t in d["rounds"]), strict=True):
        ranks, truth = entry["ranks"], turn["options"].index(turn["answer"])
        ranks[ranks.index(1)], ranks[truth] = ranks[truth], 1
    systems = [
        write_json(tmp_path / f"{name}.json", ranks)
        for name, ranks in (("a_guess", guess), ("same", guess), ("best", perfect))
    ]
    arguments = ["score-ranks", *systems, "--dialogs", files["dialogs"], "--dense", files["dense"]]

    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "mmdial_fairseq", *arguments, "--json"],
        capture_output=True,
        text=True,
        check=True,
    )

    first, same, best = json.loads(done.stdout)
    assert " torch\n" not in done.stderr and " numpy\n" in done.stderr
    assert (
        first["intervals"]["mrr"][0]
        < first["mrr"]
        < first["intervals"]["mrr"][1]
        < best["mrr"]
        == 1
    )
    assert same["versus"]["p_values"]["ndcg"] == 1 and best["versus"]["p_values"]["mrr"] < 0.01
    assert r"a\_guess & " + f"{first['mrr']:.4f}" in run("mmdial", *arguments, "--format latex").out
    assert "| best | 1.0000 |" in run("mmdial", *arguments, "--format markdown").out
