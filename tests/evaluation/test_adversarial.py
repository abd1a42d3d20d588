import json

import numpy as np
import pytest
import torch

from mmdial_fairseq.data.features import FeatureArray
from mmdial_fairseq.data.openvidial.judged import JudgedDataset
from mmdial_fairseq.data.openvidial.replies import ReplyDataset, Window
from mmdial_fairseq.data.openvidial.turns import TurnImages, Turns
from mmdial_fairseq.evaluation.adversarial import _shares
from mmdial_fairseq.metrics.bootstrap import bootstrap
from mmdial_fairseq.modules.transformer.encoder import EncoderLayer, ReadoutLayer
from mmdial_fairseq.modules.transformer.layers import StackSize
from mmdial_fairseq.modules.transformer.packing import Packing
from mmdial_fairseq.reports.adversarial import adversarial_tables
from tests.commands import refused, run
from tests.evaluation.outputs import saying, write_generated
from tests.symbols import EOS, PAD, numbered_words


def write_dull_system(scenes, folder, split):
    lines = (scenes / "raw" / f"{split}.origin.txt").read_text().splitlines()
    listing = (scenes / "raw" / f"{split}.dialogue.jsonl").read_text().splitlines()
    episodes = [[lines[id] for id in json.loads(line)] for line in listing]
    return write_generated(folder / f"{split}.out", saying(lambda *_: "Who am I?", episodes))


def test_a_dull_system_is_caught_and_both_controls_hold(scenes, tmp_path):
    valid, test = (write_dull_system(scenes, tmp_path, split) for split in ("valid", "test"))
    flags = ("--valid", valid, "--test", test, "--updates 120 --json")

    dull, human, random = json.loads(run("mmdial adversarial", scenes / "data", *flags).out)

    assert dull["accuracy"] > 0.95 and dull["caught"] > 0.95
    assert dull["taken_for_human"] == pytest.approx(1 - dull["caught"])
    assert human["accuracy"] == pytest.approx(0.5, abs=0.1)
    assert random["intervals"]["accuracy"][0] > 0.6
    assert [row["judge_guesses"] for row in (dull, human, random)] == [False, True, False]


def test_the_way_that_a_guessing_judge_leans_is_not_shown_as_a_result():
    human = np.random.default_rng(0).integers(2, size=400)

    def judged_as(verdicts):
        return bootstrap(np.eye(4)[2 * human + verdicts], _shares, np.arange(400) // 4)

    scores = {"a": judged_as(0), "b": judged_as(1), "c": judged_as(human)}
    table, tests = adversarial_tables(scores, ["a", "b"], 100)

    assert [row[1] for row in table.rows] == ["judge guesses", "judge guesses", "0.000"]
    assert tests.header == ["Minus a", "Judge's accuracy"]


def test_outputs_of_the_wrong_split_and_bad_flags_are_refused(scenes, tmp_path):
    valid, test = (write_dull_system(scenes, tmp_path, split) for split in ("valid", "test"))
    command = ("mmdial adversarial", scenes / "data", "--test", test, "--valid")

    assert "not the turns of split 'valid'" in refused(*command, test)
    assert "one --valid and one --test" in refused(*command, valid, "--valid", test)
    assert "must divide" in refused(*command, valid, "--train-flags='--encoder-embed-dim 9'")


@pytest.mark.parametrize("normalize_before", [False, True])
def test_the_readout_layer_gives_cls_what_a_whole_layer_does(normalize_before):
    torch.manual_seed(0)
    size = StackSize(16, 32, 1, 4, 64, normalize_before=normalize_before)
    whole, readout = EncoderLayer(size).double(), ReadoutLayer(size).double()
    readout.load_state_dict(whole.state_dict())
    packing, x = Packing(torch.tensor([3, 1, 6])), torch.randn(10, 16).double().requires_grad_()

    states = [layer(x, packing)[[0, 3, 4]] for layer in (whole, readout)]

    torch.testing.assert_close(*states)
    slopes = torch.randn_like(states[0])
    torch.testing.assert_close(*(torch.autograd.grad(each, x, slopes) for each in states))


def judged(seed):
    """One episode, in which turn n is the word 10 + n, n times over, and its image is n."""
    turns = Turns.from_episodes([[[10 + n] * n + [EOS] for n in range(21)]], numbered_words())
    images = TurnImages({"features": FeatureArray(np.arange(21.0)[:, None])}, 0)
    contexts = ReplyDataset(turns, np.arange(1, 21), Window(2, 1024), images, seed=seed)
    return JudgedDataset(contexts, [([9, EOS], turns[n]) for n in range(1, 21)])


def test_the_reply_is_the_last_turn_and_has_its_own_image():
    batch = judged(seed=None).batch(np.arange(20))

    source = batch["net_input"]
    assert batch["human"].sum() == 10
    for row, n in enumerate(range(2, 21), 1):
        reply = [10 + n] * n if batch["human"][row] else [9]
        tokens = [*[8 + n] * (n - 2), EOS, *[9 + n] * (n - 1), EOS, *reply, EOS]
        padding = [PAD] * (source["src_tokens"].size(1) - len(tokens))
        assert source["src_tokens"][row].tolist() == tokens + padding
        images = source["images"]["features"][source["image_index"][row, 1:], 0]
        assert torch.equal(images, torch.tensor([n, n - 1, n - 2], dtype=images.dtype))


@pytest.mark.parametrize(("seed", "redrawn"), [(1, True), (None, False)])
def test_the_halves_are_redrawn_in_training_only(seed, redrawn):
    dataset = judged(seed)
    before = dataset.human
    dataset.set_epoch(2)
    assert (dataset.human != before).any() == redrawn
