"""The evaluation page's commands, and the recipe for variety, in a copy of the demo's directory."""

import glob
import json
import shlex
from pathlib import Path

import pytest

from mmdial_fairseq.evaluation.study import read_key
from tests.commands import run, shown_commands
from tests.openvidial.test_recipes import script
from tests.reports.test_human_study import write_ratings

TOY = {"adversarial": "--updates 2 --no-controls", "human export": "--samples 3"}


@pytest.fixture
def demo_directory(scenes, tmp_path, monkeypatch):
    for entry in scenes.iterdir():
        (tmp_path / entry.name).symlink_to(entry)
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("demo_directory")
def test_the_commands_of_the_page_run():
    output = ""
    for line in shown_commands("docs/evaluation.md"):
        if "human report" in line:
            write_ratings(
                Path("ratings-script.json"), read_key(Path("study.key.json")), lambda *_: 4
            )
        argv = [match for word in shlex.split(line) for match in glob.glob(word) or [word]]
        toy = [flags for command, flags in TOY.items() if line.startswith(f"mmdial {command}")]
        output += run(shlex.join(argv), *toy).out
    printed = ["(repeat last turn)", "--mi-weights", "examples.html", "another episode's"]
    printed += ["Taken for human", "Caught", "Unsure", "FV - NV", r"\toprule"]
    assert [text for text in printed if text not in output] == []


@pytest.mark.usefixtures("demo_directory")
def test_the_diversity_recipe_tests_the_source_that_won_on_valid():
    name = "examples/openvidial/diverse.sh"
    paths = ["data", "NV/checkpoint_best.pt", "backward/checkpoint_best.pt", "diverse"]

    printed = script(
        name, *(Path(p).absolute() for p in paths), SOURCES="diverse10 sample10", TIMES="1"
    )

    tuned = [row.split() for row in Path("diverse/tuned.txt").read_text().splitlines()]
    source, _, _, weights = max(tuned, key=lambda row: float(row[1]))
    assert len(tuned) == 2
    assert f"--mi-weights {weights}\n" in printed and "Minus plain" in printed
    first = json.loads(Path(f"diverse/MI-{source}.jsonl").read_text().splitlines()[0])
    assert len(first["hypotheses"]) == 10
