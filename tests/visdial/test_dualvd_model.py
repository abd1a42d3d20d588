"""The model against the paper's equations, and what must not reach a round's scores."""

import copy

import numpy as np
import pytest
import torch
from fairseq import utils
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F
from torch.testing import assert_close

from mmdial_fairseq.criterions.dualvd_ranking import RankingCriterion
from mmdial_fairseq.data.ragged import Ragged
from mmdial_fairseq.data.visdial.batch import prefix_tree
from mmdial_fairseq.modules.dualvd.sentences import TreeLSTM, WordEmbedding
from tests.visdial.literal_dualvd import LiteralDualVD, literal_rounds
from tests.visdial.uneven import ARCHITECTURES, build, make_dialogs, prepare, scores_of, whole_batch

CASES = [(arch, "relations") for arch in ARCHITECTURES] + [
    ("dualvd", "boxes"),
    ("dualvd_relrep", "boxes"),
]


def cast(batch, dtype):
    return utils.apply_to_sample(lambda t: t.to(dtype) if t.is_floating_point() else t, batch)


@pytest.mark.parametrize(("arch", "edges"), CASES)
def test_scores_attention_and_gradients_equal_the_literal_equations(tmp_path, arch, edges):
    dialogs = make_dialogs()
    task, model = build(prepare(tmp_path, dialogs, datasets=[edges]), arch)
    model.double()
    batch = cast(whole_batch(task), torch.float64)
    symbols = model.metadata.vocabulary.symbols
    rounds = list(
        literal_rounds(dialogs, lambda text: [symbols.index(word) for word in text.split()])
    )

    scores, (expected, expected_attention) = (
        scores_of(model, batch),
        LiteralDualVD(model, arch)(rounds),
    )

    assert_close(scores, expected, rtol=1e-10, atol=1e-12)
    assert_close(
        model.encode_questions(batch["net_input"])[1], expected_attention, rtol=1e-10, atol=1e-12
    )
    truth, parameters = (
        torch.tensor([turn["truth"] for turn in rounds]),
        dict(model.named_parameters()),
    )
    gradients, expected_gradients = (
        torch.autograd.grad(F.cross_entropy(values, labels), list(parameters.values()))
        for values, labels in ((scores, batch["truth"]), (expected, truth))
    )
    for name, ours, literal in zip(parameters, gradients, expected_gradients, strict=True):
        assert ours.abs().max() > 1e-9, f"{name} has no effect"
        assert_close(ours, literal, rtol=1e-8, atol=1e-13)


def test_only_the_no_elmo_ablation_ignores_the_table(uneven):
    assert build(uneven / "data")[1].embed.elmo.abs().sum() > 0
    assert build(uneven / "data", "dualvd_no_elmo")[1].embed.elmo.numel() == 0


@pytest.mark.parametrize("changed", [0, 1, 2])
def test_no_round_sees_its_own_or_a_later_answer(tmp_path, changed):
    dialogs = make_dialogs()
    other = copy.deepcopy(dialogs[:1])
    turn = other[0]["rounds"][changed]
    turn["answer"] = next(option for option in turn["options"] if option != turn["answer"])
    prepare(tmp_path, dialogs)
    task, model = build(prepare(tmp_path, other + dialogs[1:], "valid"))

    before, after = (scores_of(model, whole_batch(task, split))[:3] for split in ("train", "valid"))

    same = torch.isclose(before, after, atol=1e-6).all(dim=1)
    assert same.tolist() == [number <= changed for number in range(3)]


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_padding_changes_nothing(uneven, arch):
    task, model = build(uneven / "data", arch)
    together = iter(scores_of(model, whole_batch(task)))
    dataset = task.dataset("train")
    for index in range(len(dataset)):
        for alone in scores_of(model, dataset.collater([dataset[index]])):
            padded = next(together)
            assert_close(alone[alone.isfinite()], padded[padded.isfinite()], rtol=1e-4, atol=1e-5)


@given(st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=5), min_size=1, max_size=12))
def test_the_tree_reads_each_beginning_once_and_gives_each_sentence_its_own_state(sentences):
    embed, lstm = WordEmbedding(4, 3), TreeLSTM(3, 5, layers=2, dropout=0)
    tree = prefix_tree(*Ragged.of(sentences).padded(np.arange(len(sentences))))

    assert len(tree["node_words"]) == len(
        {tuple(s[: i + 1]) for s in sentences for i in range(len(s))}
    )
    for sentence, state in zip(sentences, lstm(tree, embed), strict=True):
        lower = upper = None
        for word in embed(torch.tensor(sentence)):
            lower = lstm.cells[0](word, lower)
            upper = lstm.cells[1](lower[0], upper)
        assert_close(state, upper[0])


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_no_layer_waits_for_a_value_from_the_device(uneven, arch):
    """The meta device has shapes and no values, so reading one on the host fails there."""
    task, model = build(uneven / "data", arch)
    batch = utils.apply_to_sample(lambda tensor: tensor.to("meta"), whole_batch(task))
    criterion = RankingCriterion(task, dense_weight=0.5)

    loss, rounds, _ = criterion(model.to("meta").train(), batch)

    assert loss.is_meta and rounds == len(batch["id"])


@pytest.mark.parametrize(("arch", "edges"), CASES)
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_gives_close_float32_scores_and_finite_gradients(
    tmp_path, arch, edges, precision
):
    """fp16 is what fairseq's --fp16 does to the model and the batch. Any GPU is used."""
    task, model = build(prepare(tmp_path, make_dialogs(), datasets=[edges]), arch, precision="bf16")
    batch = whole_batch(task)
    exact = scores_of(model, batch).detach()
    if torch.cuda.is_available():
        model, batch = model.cuda(), utils.move_to_cuda(batch)
    if precision == "fp16":
        model, batch, task.precision.requested = model.half(), cast(batch, torch.half), "auto"

    with task.precision.autocast(model):
        scores, training_scores = scores_of(model, batch), scores_of(model.train(), batch)
    F.cross_entropy(training_scores, batch["truth"]).backward()

    assert scores.dtype == torch.float32 and not torch.equal(scores.cpu(), exact)
    assert_close(scores.cpu(), exact, rtol=0, atol=0.1 if precision == "bf16" else 0.02)
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
