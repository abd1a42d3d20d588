"""The system test: what the demo's models can and cannot learn from generated scenes."""

import re

import pytest

from mmdial_fairseq.cli import build_app
from mmdial_fairseq.demo.openvidial_scenes import KINDS
from tests.commands import refused
from tests.openvidial.helpers import field

CHANCE = 1 / 4  # of four places, or four colours


def accuracy(scenes, system):
    printed = (scenes / f"{system}.out").read_text()
    references, replies = field(printed, "T"), field(printed, "D")
    assert len(references) == len(replies) == 300
    right = [replies[id] == references[id] for id in sorted(references)]
    return {kind: sum(right[n :: len(KINDS)]) / 100 for n, kind in enumerate(KINDS)}


@pytest.mark.parametrize(
    ("system", "sees"),
    [("NV", {"history"}), ("CV", {"history", "scene"}), ("FV", {"history", "scene", "object"})],
)
def test_each_model_learns_what_it_can_see_and_no_more(scenes, system, sees):
    for kind, share in accuracy(scenes, system).items():
        assert share > 0.9 if kind in sees else share < CHANCE + 0.15, kind


def test_a_discriminator_lifts_a_blind_generator(scenes):
    assert accuracy(scenes, "MI-NV")["scene"] > 0.8


def test_the_discriminators_log_how_often_the_true_image_wins(scenes):
    for name in ("coarse", "fine"):
        # Only some turns say what they show, so 1 is out of reach; a model blind to pairs gets 0.5.
        (logged,) = re.findall(
            r"\| valid \|.* accuracy (\S+)", (scenes / f"logs/{name}.log").read_text()
        )
        assert float(logged) > 0.55


def test_it_shows_its_commands_and_ends_with_the_table_and_a_page(scenes):
    printed = (scenes / "printed.txt").read_text()
    for command in ("mmdial prepare", "fairseq-train", "mmdial tune", "fairseq-generate"):
        assert f"$ {command} " in printed
    table = printed.partition("$ mmdial score")[2]
    for system in ("NV", "MI-NV", "CV", "MI-CV", "FV", "MI-FV"):
        assert re.search(rf"^\W*{system}\W+\d+\.\d+", table, re.MULTILINE)
    assert "data:image" in (scenes / "report.html").read_text()


def test_a_second_run_spares_the_work_done_in_the_first_ones_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for ratings in ("first", "second"):
        monkeypatch.setattr(
            "mmdial_fairseq.demo.openvidial.run_demo",
            lambda where, ratings=ratings: (where / "ratings.json").write_text(ratings),
        )
        build_app("demo")(["demo"], standalone_mode=False)
    found = {path.parent.name: path.read_text() for path in tmp_path.rglob("ratings.json")}
    assert found == {"openvidial": "first", "openvidial-2": "second"}


def test_it_leaves_a_directory_in_use_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "not empty" in refused("mmdial demo --dir", tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"
