"""Searching and ranking on the pretend device give what they give on a CPU, and seldom wait."""

import json

import numpy as np
import pytest
import torch
from fairseq import search as strategies
from fairseq.token_generation_constraints import pack_constraints
from fairseq.utils import move_to_cuda

import mmdial_fairseq
from mmdial_fairseq.checkpoint.loading import load_checkpoint
from mmdial_fairseq.data.dataset import on_device_of
from mmdial_fairseq.data.features import FeatureFile
from mmdial_fairseq.data.relation_dataset import RelationDataset
from mmdial_fairseq.data.scene_graphs import read_scene_graphs
from tests.commands import ROOT
from tests.gpu import pretend
from tests.openvidial.helpers import GENERATE, TRAIN, arch_flags, random_replies, read_nbest
from tests.openvidial.test_search import OTHER_SEARCHES, model_that_ends, searching, tokens_of
from tests.stored.make_scene_graph import BOXES
from tests.visdial.uneven import ARCHITECTURES, build, make_dialogs, prepare, scores_of, whole_batch

ERRORS = {"--precision fp32": 1e-3, "--precision bf16": 0.1}
HALVES = {"--precision bf16": 0.1, "--precision auto --fp16": 0.02}


def assert_lists_agree(machine, folder, *command, errors=ERRORS):
    """The texts that both found have the same terms, and in float32 both found the same."""

    def terms(flags, gpus):
        machine.run(*command, flags, "--nbest-out", folder / "n.jsonl", gpus=gpus)
        return {
            (id, each["text"], name): each[name]
            for id, row in read_nbest(folder / "n.jsonl").items()
            for each in row["hypotheses"]
            for name in ("forward", "backward", "visual")
            if each.get(name) is not None
        }

    expected = terms("--precision fp32", 0)
    for flags, error in errors.items():
        found = terms(flags, 1)
        both = found.keys() & expected.keys()
        assert len(both) >= len(expected) * (1 if "fp32" in flags else 0.5) > 0
        for key in both:
            assert found[key] == pytest.approx(expected[key], abs=error, rel=error / 10), flags


def train(machine, folder, data, archs, *flags):
    for arch in archs:
        ending = "--max-update 3 --disable-validation --save-dir", folder / arch
        machine.run("fairseq-train", data, TRAIN, arch_flags(arch), *flags, *ending, gpus=0)
    return [folder / arch / "checkpoint_last.pt" for arch in archs]


def test_mi_with_speakers_and_an_ensemble(machine, spoken, tmp_path):
    archs = "fine_visual", "coarse_visual", "backward_text"
    fine, coarse, backward = train(machine, tmp_path, spoken, archs)
    stored = ROOT / "tests/stored/openvidial"
    flags = f"--path {fine}:{coarse} --backward-model {backward} --max-len-b 3 --discriminator"
    flags += f" {stored}/coarse_discriminator.pt:{stored}/fine_discriminator.pt"
    command = "fairseq-generate", spoken, GENERATE, flags
    assert_lists_agree(machine, tmp_path, *command, errors=ERRORS | HALVES)


def test_dualvd_ranks(machine, uneven, tmp_path):
    flags = f"--split valid --path {uneven}/a.pt:{uneven}/b.pt --out", tmp_path / "ranks.json"
    assert_lists_agree(machine, tmp_path, "mmdial rank", uneven / "data", *flags)


def test_a_generator_ranks_with_every_scorer(machine, uneven, tmp_path):
    archs = "fine_visual", "backward_text", "fine_discriminator"
    paths = train(machine, tmp_path, uneven / "data", archs, "--task visdial")
    flags = "--path {} --backward-model {} --discriminator {} --dualvd".format(*paths)
    flags = flags, uneven / "a.pt", "--split valid --out", tmp_path / "ranks.json"
    assert_lists_agree(machine, tmp_path, "mmdial rank", uneven / "data", *flags)


def check_ablation(data, arch):
    task, model = build(data, arch, precision="bf16")
    batch = whole_batch(task)
    exact, batch = scores_of(model, batch).detach(), move_to_cuda(batch)
    with task.precision.autocast(model.cuda()):
        scores = scores_of(model, batch)
    scores.logsumexp(1).sum().backward()
    torch.testing.assert_close(scores.cpu(), exact, rtol=0, atol=0.1)


def check_ablations(data):
    for arch in ARCHITECTURES[1:]:
        check_ablation(data, arch)


def test_every_part_of_dualvd_runs(machine, tmp_path):
    data = prepare(tmp_path, make_dialogs(4))
    machine.call(check_ablations, data)


def search_on_both(kind):
    """The waits between the first step's start and the last one's, and all the others."""
    model, batch = model_that_ends(seed=4), random_replies().collater(list(range(16)) * 4)
    options = {"beam_size": 6, "max_len_b": 9, "no_repeat_ngram_size": 2}
    search, step, waits = (
        searching([model], *OTHER_SEARCHES[kind], **options),
        model.decoder.step,
        [],
    )

    def found(batch):
        torch.manual_seed(0)
        return tokens_of(search.generate(None, batch, prefix_tokens=batch["target"][:, :1]))

    expected, batch = found(batch), move_to_cuda(batch)
    model.cuda().decoder.step = lambda *args: waits.append(tally.waits.total()) or step(*args)
    with pretend.counting() as tally:
        assert found(batch) == expected
    return np.diff([0, *waits, tally.waits.total()]).tolist()


@pytest.mark.parametrize("kind", OTHER_SEARCHES)
def test_a_search_waits_once_a_step_and_top_p_twice(machine, kind):
    before, *steps = machine.call(search_on_both, kind)
    assert before <= 5
    assert set(steps) == {2 if kind == "top-p" else 1}


def constrain_on_both():
    model, batch = model_that_ends(seed=4), random_replies().collater(range(2))
    wanted = pack_constraints([[torch.tensor([7, 9])], [torch.tensor([30])]])
    kind = strategies.LexicallyConstrainedBeamSearch, "ordered"
    search = searching([model], *kind, beam_size=2, max_len_b=4)
    expected = tokens_of(search.generate(None, batch, constraints=wanted))
    model.cuda()
    assert (
        tokens_of(search.generate(None, move_to_cuda(batch), constraints=wanted.cuda())) == expected
    )


def test_constraints_are_met_alike(machine):
    machine.call(constrain_on_both)


def count_relation_operations(images):
    folder = ROOT / "tests/stored/scene_graph"
    (model,), _ = load_checkpoint(folder / "relation_encoder.pt")
    graphs = read_scene_graphs(folder / "data/train_sceneGraphs.json")
    grids = FeatureFile.open(folder / "data/grids.h5")
    dataset = RelationDataset(graphs, grids, model.labels, 1, training=False)
    batch = on_device_of(model, dataset.collater([dataset[n % 2] for n in range(images)]))
    with pretend.counting() as tally:
        model(**batch["net_input"])
    return tally.operations.total()


def test_the_relation_encoder_takes_no_more_operations_for_more_images(machine):
    few, many = (machine.call(count_relation_operations, images) for images in (2, 32))
    assert few == many < 300


def use_the_api():
    """Its arguments are on the host, wherever the model is."""
    stored = ROOT / "tests/stored"
    options = {"precision": "fp32", "beam": 2, "max_len_b": 3}
    reply = mmdial_fairseq.load(stored / "openvidial/no_visual.pt", **options).reply(["Hello."])
    encoder = mmdial_fairseq.load(stored / "scene_graph/relation_encoder.pt")
    relations = encoder.embed(torch.arange(24.0).view(2, 2, 6).sin(), BOXES).numpy()
    return [each.forward for each in reply.hypotheses] + relations.ravel().tolist()


def test_the_api(machine):
    assert machine.call(use_the_api) == pytest.approx(machine.call(use_the_api, gpus=0), abs=1e-4)


def test_grounding_and_explaining(machine, uneven):
    stored = ROOT / "tests/stored/openvidial"
    machine.run(
        "mmdial grounding", stored / "data", "--split train --path", stored / "fine_visual.pt"
    )
    flags = "--split valid --json --dialogs 1 --path", uneven / "a.pt"
    (dialog,) = json.loads(machine.run("mmdial explain", uneven / "data", *flags).out)
    assert dialog["rounds"][0]["answers"]
