import copy
import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmdial_fairseq.checkpoint.loading import load_checkpoint
from mmdial_fairseq.data.features import FeatureFile
from mmdial_fairseq.data.relation_dataset import UNKNOWN, Labels, RelationDataset
from mmdial_fairseq.data.scene_graphs import SceneGraph, read_scene_graphs
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.features.relations import Relations
from tests.commands import refused, run
from tests.vision.corpora import contents

GRAPH = {
    "width": 200,
    "height": 100,
    "objects": {
        "7": {"name": "Dog", "x": 20, "y": 10, "w": 80, "h": 200, "relations": []},
        "9": {"name": "man", "x": 0, "y": 0, "w": 50, "h": 50, "relations": []},
    },
}
GRAPH["objects"]["9"]["relations"] += [{"name": "near", "object": 7}]


def test_it_learns_predicates_from_both_places_and_looks(scene_graphs):
    log = run(
        "fairseq-validate",
        scene_graphs,
        "--task scene_graph --batch-size 5 --log-format json --num-workers 0 --path",
        scene_graphs / "checkpoint_last.pt",
    )
    # Boxes alone give at most 2/3: they cannot tell which square is the red one.
    assert log.last("valid_predicate_accuracy") > 0.85
    assert log.last("valid_name_accuracy") > 0.85


def test_a_relation_reads_back_as_its_predicate(scene_graphs):
    relations, grids = (
        Relations(scene_graphs / "checkpoint_last.pt", cpu=True),
        contents(scene_graphs / "grids.h5"),
    )
    hits = []
    for graph in read_scene_graphs(scene_graphs / "val_sceneGraphs.json"):
        grid = torch.tensor(grids["features"][graph.image_id - 1])
        read = relations.predicates(relations.embed(grid, torch.tensor(graph.boxes)).numpy())
        assert set(read.diagonal()) == {UNKNOWN}
        hits += (read[tuple(graph.pairs.T)] == graph.predicates).tolist()
    assert np.mean(hits) > 0.85


def test_extract_stores_the_encoder_s_embedding_of_every_pair(
    mmdial, models, scene_graphs, tmp_path
):
    checkpoint = scene_graphs / "checkpoint_last.pt"
    flags = ["--detector", models / "detector", "--max-objects 7 --precision fp32 --relations"]
    mmdial("extract", scene_graphs / "images", "--out", tmp_path / "a.h5", *flags, checkpoint)
    rows, grids = contents(tmp_path / "a.h5"), contents(scene_graphs / "grids.h5")["features"]
    assert rows["relations"].shape == (76, 7, 7, 32)
    count = np.count_nonzero(rows["scores"][0])
    relations = Relations(checkpoint, cpu=True)
    expected = relations.embed(torch.tensor(grids[0]), torch.tensor(rows["boxes"][0, :count] / 96))
    np.testing.assert_allclose(rows["relations"][0, :count, :count], expected, atol=5e-3)
    real = np.arange(7) < count
    np.testing.assert_array_equal(
        relations.predicates(rows["relations"][0]) != "", np.outer(real, real)
    )
    with pytest.raises(InputError, match="--grid-size 96"):
        mmdial("extract", scene_graphs / "images", "--out b.h5 --grid-size 64", *flags, checkpoint)


@torch.no_grad()
def test_a_batch_of_uneven_images_scores_as_each_does_alone(scene_graphs):
    (model,), _ = load_checkpoint(scene_graphs / "checkpoint_last.pt", cpu=True)
    graphs = []
    for image, count in enumerate((3, 1, 6, 2), 1):
        boxes = np.sort(np.random.default_rng(image).random((count, 2, 2), np.float32), 1)
        pairs = np.array([[0, other] for other in range(1, count)], int).reshape(-1, 2)
        graphs.append(
            SceneGraph(image, boxes.reshape(-1, 4), ["a"] * count, pairs, ["b"] * len(pairs))
        )
    grids = FeatureFile.open(scene_graphs / "grids.h5")
    dataset = RelationDataset(graphs, grids, model.labels, 1, training=False)

    def scores(*indices):
        return model(**dataset.collater([dataset[index] for index in indices])["net_input"])

    alone = tuple(map(torch.cat, zip(*map(scores, range(4)), strict=True)))
    torch.testing.assert_close(scores(*range(4)), alone)
    encoder = Relations(scene_graphs / "checkpoint_last.pt", cpu=True)
    assert encoder.embed(torch.tensor(grids.read(np.array([0]))[0]), torch.zeros(0, 4)).shape == (
        0,
        0,
        32,
    )


def test_unknown_pairs_are_unlabelled_and_redrawn_only_in_training(scene_graphs):
    pairs, grids = (
        np.array([[0, 1], [0, 1], [2, 1], [3, 0], [5, 4]]),
        FeatureFile.open(scene_graphs / "grids.h5"),
    )
    graph = SceneGraph(1, np.zeros((6, 4), np.float32), ["thing"] * 6, pairs, list("abbcc"))

    def unknown_pairs(epoch, training):
        dataset = RelationDataset([graph], grids, Labels.of([graph]), 1, training=training)
        dataset.set_epoch(epoch)
        scene = dataset[0]
        assert scene.predicates[0].tolist() == [False, True, True, False]
        return frozenset(map(tuple, scene.pairs[scene.predicates[:, 0]].tolist()))

    drawn = {unknown_pairs(epoch, True) for epoch in range(1, 30)}
    assert len(drawn) > 20
    assert not frozenset.union(*drawn) & set(map(tuple, pairs.tolist()))
    assert unknown_pairs(1, False) == unknown_pairs(2, False)


def test_graphs_are_read_as_fractions_of_the_image(tmp_path):
    empty = {"width": 1, "height": 1, "objects": {}}
    (tmp_path / "a.json").write_text(json.dumps({"5": GRAPH, "6": empty}), "utf-16")
    (graph,) = read_scene_graphs(tmp_path / "a.json")
    assert (graph.image_id, graph.names, graph.predicates) == (5, ["dog", "man"], ["near"])
    assert graph.pairs.tolist() == [[1, 0]]
    np.testing.assert_allclose(graph.boxes, [[0.1, 0.1, 0.5, 1], [0, 0, 0.25, 0.5]])


@given(
    st.sampled_from(["name", "x", "w", "relations"]),
    st.sampled_from([None, " ", [[]], float("nan"), [{"name": "on", "object": "8"}]]),
)
def test_a_broken_object_is_refused_with_its_image(tmp_path, key, value):
    graph = copy.deepcopy(GRAPH)
    graph["objects"]["9"][key] = value
    (tmp_path / "a.json").write_text(json.dumps({"5": graph}))
    with pytest.raises(InputError, match=r"a.json, image 5: "):
        read_scene_graphs(tmp_path / "a.json")


def test_missing_feature_maps_are_explained(scene_graphs, tmp_path):
    for split in ("train", "val"):
        (tmp_path / f"{split}_sceneGraphs.json").write_text(json.dumps({"500": GRAPH}))
    train = ["fairseq-train", tmp_path, "--task scene_graph --arch relation_encoder --batch-size 1"]
    assert "mmdial extract IMAGES --grids" in refused(*train, "--save-dir", tmp_path)
    (tmp_path / "grids.h5").symlink_to(scene_graphs / "grids.h5")
    assert "images: 500" in refused(*train, "--save-dir", tmp_path)
