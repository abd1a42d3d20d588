"""Outputs of `fairseq-generate --reply-as`, whose ids count only some speakers' turns."""

import json

import pytest

from tests.commands import refused, run
from tests.openvidial.helpers import GENERATE, TRAIN, arch_flags, write_raw

SPEAKERS = ["Ann", "Bob", "Cy", "Cy", "Cy", "Cy", "Cy", "Ann", "Bob"]
EPISODES = 9


def text(episode, n):
    return f"turn {n} of episode {episode}"


@pytest.fixture(scope="module")
def folder(once):
    def build(folder):
        size = len(SPEAKERS)
        lines = [text(e, n) for e in range(EPISODES) for n in range(size)]
        for split in ("train", "valid", "test"):
            episodes = [list(range(e * size, (e + 1) * size)) for e in range(EPISODES)]
            write_raw(folder / "raw", lines, episodes, split)
            (folder / f"raw/{split}.speakers.txt").write_text("\n".join(SPEAKERS * EPISODES))
        run("mmdial prepare openvidial", folder / "raw", folder / "data")
        flags = (TRAIN, arch_flags("no_visual"), "--max-epoch 1 --save-dir", folder)
        run("fairseq-train", folder / "data", *flags)
        for split in ("valid", "test"):
            flags = (GENERATE, "--beam 1 --reply-as ann,Bob --gen-subset", split, "--nbest-out")
            model = ("--path", folder / "checkpoint_last.pt")
            result = run(
                "fairseq-generate", folder / "data", *flags, folder / f"{split}.jsonl", *model
            )
            (folder / f"{split}.out").write_text(result.out)

    return once("reply-as-outputs", build)


@pytest.mark.parametrize("output", ["test.out", "test.jsonl"])
def test_pages_show_the_turns_before_each_reply(folder, tmp_path, open_page, output):
    flags = (folder / output, "--raw", folder / "raw", "--turns 6 --out")
    run("mmdial report --id 4", *flags, tmp_path / "report.html")
    run("mmdial human export", *flags, tmp_path / "study.html")

    shown = open_page(tmp_path / "report.html").locator("figcaption").all_inner_texts()
    assert [caption.split(" · ")[1] for caption in shown] == [
        f"{SPEAKERS[n]}\n{text(1, n)}" for n in range(1, 8)
    ]
    repliers = open_page(tmp_path / "study.html").locator(".current .speaker").all_inner_texts()
    assert set(repliers) == {"Ann", "Bob"}
    items = json.loads((tmp_path / "study.key.json").read_text())["items"]
    assert [item["episode"] for item in items] == [item["id"] // 3 for item in items]


def test_a_judge_finds_the_replies(folder):
    outputs = ("--valid", folder / "valid.jsonl", "--test", folder / "test.out")
    judged = run("mmdial adversarial", folder / "data", *outputs, "--updates 1 --no-controls")
    assert f"over {EPISODES} episodes" in " ".join(judged.out.split())


def test_score_says_when_it_has_to_guess_the_episodes(folder):
    assert "episodes are a guess" in run("mmdial score --intervals", folder / "test.out").err
    both = run("mmdial score", folder / "test.out", folder / "test.jsonl")
    assert "a guess" not in both.err and f"{EPISODES} episodes" in " ".join(both.out.split())


def test_a_corpus_without_speakers_is_refused(folder, tmp_path):
    raw = (folder / "raw").copy(tmp_path / "raw")
    (raw / "test.speakers.txt").unlink()
    flags = ("--raw", raw, "--out", tmp_path / "report.html")
    assert "names no speakers" in refused("mmdial report", folder / "test.out", *flags)
