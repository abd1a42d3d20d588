import json
import random
from itertools import product
from types import SimpleNamespace

import pytest
from sacrebleu.metrics import BLEU

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.evaluation.nbest import read_nbest
from mmdial_fairseq.evaluation.tuning import WrittenLists, tune
from tests.commands import refused, run
from tests.evaluation.outputs import records, write_nbest

EPISODES = [[f"w{e} w{n} and w{e + n} too" for n in range(3)] for e in range(15)]
BLEU2 = BLEU(tokenize="none", smooth_method="none", max_ngram_order=2)


def noisy_lists(discriminators):
    """Lists of uneven length, in which every scorer but the first hints at the better replies."""
    draw = random.Random(discriminators).gauss

    def hypotheses(id, reference):
        for kept in range(2 + id % 4):
            text = " ".join(reference.split()[:kept] + ["no"] * (5 - kept))
            backward, *visual = (draw(kept / 2 - 5, 1) for _ in range(1 + discriminators))
            yield text, draw(-kept / 4 - 3, 1), backward, visual[0] if len(visual) == 1 else visual

    return records(EPISODES, hypotheses)


def literal_bleu2(rows, weights):
    def score(h):
        visual = h["visual"] if isinstance(h["visual"], list) else [h["visual"]]
        return sum(
            w * t for w, t in zip(weights, [h["forward"], h["backward"], *visual], strict=True)
        )

    chosen = [max(row["hypotheses"], key=score)["text"] for row in rows]
    return BLEU2.corpus_score(chosen, [[row["reference"] for row in rows]]).score


def tuned(tmp_path, rows, **options):
    output = read_nbest([write_nbest(tmp_path / "valid.jsonl", rows)])
    lists = WrittenLists(output, pretokenized=True, **options)
    tuning = tune(lists, "bleu2")
    bleu2 = lists.scores(tuning.weights)["bleu2"].value
    return SimpleNamespace(weights=tuning.all_weights, mi_weights=tuning.mi_weights, bleu2=bleu2)


@pytest.mark.parametrize(("discriminators", "steps"), [(1, 10), (2, 5), (3, 5)])
def test_weights_are_as_good_as_a_literal_grid_search(tmp_path, discriminators, steps):
    rows = noisy_lists(discriminators)
    grid = [w for w in product(range(steps + 1), repeat=2 + discriminators) if sum(w) == steps]

    tuning = tuned(tmp_path, rows)

    assert sum(tuning.weights) == pytest.approx(1)
    assert tuning.bleu2 == pytest.approx(literal_bleu2(rows, tuning.weights))
    assert tuning.bleu2 >= max(literal_bleu2(rows, w) for w in grid) - 1e-9


def test_shards_tune_as_the_whole_file_does(tmp_path):
    rows = noisy_lists(1)
    shards = [write_nbest(tmp_path / f"valid.shard{n}.jsonl", rows[n::2]) for n in (0, 1)]
    expected = tuned(tmp_path, rows)

    printed = run("mmdial tune --tokenize none", *shards).out
    alone = run("mmdial tune --metric dist1 --json", shards[1])

    assert printed.splitlines()[-1] == f"--mi-weights {expected.mi_weights}"
    assert json.loads(alone.out)["dist1"] > json.loads(alone.out)["forward_only"]["dist1"]


def test_ties_go_to_the_beams_order_and_to_plain_beam_search(tmp_path):
    rows = records(EPISODES, lambda _, truth: [("no no", -2, -1, None), (truth, -1, -1, None)])
    assert tuned(tmp_path, rows).mi_weights == "1,0,0"

    rows = records(EPISODES, lambda _, truth: [(truth, -2, -1, None), ("no no", -1, -1, None)])
    assert tuned(tmp_path, rows).bleu2 == 0


def test_a_scorer_left_out_gets_no_weight(tmp_path):
    rows = records(EPISODES, lambda _, truth: [("no", -1, None, -4), (truth, -2, None, -1)])
    assert tuned(tmp_path, rows).mi_weights == "0.74,0,0.26"


def test_a_floor_on_dist2_costs_as_little_bleu_as_it_can(tmp_path):
    episodes = [["hello", "i do not know"]] * 20

    def hypotheses(id, truth):  # the n-th reply turns novel once backward weighs n + 1 forwards
        return [(truth, 0, -1, None), (f"a{id} b{id} c{id} d{id}", -0.99 - id, 0, None)]

    rows = records(episodes, hypotheses)

    assert tuned(tmp_path, rows).mi_weights == "1,0,0"
    assert tuned(tmp_path, rows, min_dist2=0.19).bleu2 == pytest.approx(85)
    alike = write_nbest(tmp_path / "n.jsonl", records(episodes, lambda _, t: [(t, -1, -1, None)]))
    assert "highest found is 0.0500" in refused("mmdial tune --min-dist2 0.1", alike)


def test_a_plugins_term_may_get_a_negative_weight_and_other_lists_have_no_say(tmp_path):
    def lists(name, stock_is_true):
        rows = records(
            EPISODES, lambda _, truth: [("no no", -1, None, None), (truth, -2, None, None)]
        )
        for row in rows:
            for each in row["hypotheses"]:
                each["own"] = {"lm": -1 if (each["text"] == "no no") != stock_is_true else -30}
        return write_nbest(tmp_path / name, rows)

    printed = run("mmdial tune --json", lists("a", False), "--test", lists("b", True)).out
    report = json.loads(printed)
    assert report["weights"][3] < 0 and report["bleu2"] == pytest.approx(100)
    assert [system["bleu2"] for system in report["tests"][0]] == [0, 0]


def test_forward_scores_alone_cannot_be_tuned(tmp_path):
    with pytest.raises(InputError, match="--backward-model"):
        tuned(tmp_path, records())


def test_shards_of_two_splits_are_refused_and_so_is_tuning_on_test(tmp_path):
    rows = records(hypotheses=lambda id, reference: [(reference, -1.0, -1.0, None)])
    valid = write_nbest(tmp_path / "0.jsonl", [{**row, "split": "valid"} for row in rows[:3]])
    test = write_nbest(tmp_path / "1.jsonl", [{**row, "split": "test"} for row in rows[3:]])
    assert "1.jsonl, line 1: its split" in refused("mmdial tune", valid, test)
    assert "--gen-subset valid" in refused("mmdial tune", test)
    assert run("mmdial tune", valid).err == ""


@pytest.mark.parametrize(("forward", "who"), [(-1, "without MI"), (-9, "with MI")])
def test_one_reply_for_every_context_is_pointed_out(tmp_path, forward, who):
    rows = records(
        EPISODES, lambda id, _: [("and too", forward, -1, None), (f"x{id}", -5, -9, None)]
    )

    result = run(
        "mmdial tune --json", write_nbest(tmp_path / "valid.jsonl", rows), "--metric rouge1"
    )

    assert f"{who} gave the same reply, 'and too', to 30 of 30 contexts" in result.err
    assert json.loads(result.out)["stock_reply"] == {"text": "and too", "count": 30}
