"""Outputs that do not belong together are refused."""

import json

import pytest

from tests.commands import ROOT, refused, run
from tests.evaluation.outputs import EPISODES, records, write_generated, write_nbest

OURS = {"system": "1a2b3c4d5e6f", "data": "0a1b2c3d"}
OTHER_MODEL, OTHER_DATA = OURS | {"system": "f" * 12}, OURS | {"data": "f" * 8}
ROWS = records(hypotheses=lambda _, truth: [(truth, -1.0, -1.0, None)])


def nbest(path, rows, origin):
    return write_nbest(path, [row | origin for row in rows])


def generated(path, rows, origin):
    return write_generated(
        path, rows, "system {system}, data {data}".format(**origin) if origin else ""
    )


def joined(folder, write, *origins):
    shards = [write(folder / f"{n}", ROWS[n::2], origin) for n, origin in enumerate(origins)]
    (folder / "joined").write_bytes(b"".join(shard.read_bytes() for shard in shards))
    return folder / "joined"


@pytest.mark.parametrize("write", [nbest, generated])
def test_only_the_shards_of_one_run_can_be_joined(tmp_path, write):
    for origin in (OURS, {}):
        scored = run("mmdial score --json", joined(tmp_path, write, origin, origin))
        assert json.loads(scored.out)["replies"] == len(ROWS)
    for origins, cause in [
        ((OURS, OTHER_MODEL), "another model or other flags"),
        ((OURS, OTHER_DATA), "other data"),
        ((OURS, {}), "another release"),
        (({}, OURS), "another release"),
    ]:
        assert cause in refused("mmdial score", joined(tmp_path, write, *origins))


def test_tune_names_the_shard_of_another_model(tmp_path):
    joined(tmp_path, nbest, OURS, OTHER_MODEL)
    assert "1, line 1: here begin replies from another model" in refused(
        "mmdial tune", tmp_path / "0", tmp_path / "1"
    )


@pytest.mark.parametrize("command", ["score", "report", "human export"])
def test_systems_are_compared_only_on_the_same_data(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    first, old = generated(tmp_path / "a", ROWS, OURS), nbest(tmp_path / "old", ROWS, {})
    assert "b from data ffffffff" in refused(
        "mmdial", command, first, old, nbest(tmp_path / "b", ROWS, OTHER_DATA)
    )
    run("mmdial", command, first, old, nbest(tmp_path / "b", ROWS, OTHER_MODEL))


def test_a_missing_shard_is_not_scored_as_the_split(tmp_path):
    shard = generated(tmp_path / "shard", ROWS[1::2], OURS)
    assert "skips 3 of the ids up to 5" in refused("mmdial score", shard)
    assert json.loads(run("mmdial score --partial --json", shard).out)["replies"] == 3


def test_a_judge_is_not_tested_on_another_system_than_it_learnt_from(tmp_path):
    valid = generated(tmp_path / "valid", records(EPISODES[::-1]), OTHER_DATA)
    test = generated(tmp_path / "test", ROWS, OTHER_MODEL)
    assert "come from different models" in refused(
        "mmdial adversarial",
        ROOT / "tests/stored/openvidial/data",
        "--valid",
        valid,
        "--test",
        test,
    )
