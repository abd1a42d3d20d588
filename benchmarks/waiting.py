"""Each command from its start to its exit, and each call of the API, on two sizes of corpus.

python -m benchmarks.waiting
"""

import json
import tempfile
from pathlib import Path

from benchmarks import corpus
from benchmarks.extract import write_images
from benchmarks.harness import command, hardware, print_table
from benchmarks.openvidial import OURS

# Turns of train, turns of valid and of test, photos, and the flags of the model's size.
SIZES = {"Small": (1000, 200, 8, "--size small"), "Large": (100_000, 1000, 100, "")}
JUDGE_UPDATES = 100


def write_logs(logs: Path, train: int, held: int, photos: int) -> Path:
    """Chat logs with a photo for each episode. Returns one of those."""
    logs.mkdir()
    paths = write_images(logs / "photos", (320, 240), photos)
    for split, turns in {"train": train, "valid": held, "test": held}.items():
        corpus.write_text(logs.with_name("text"), split, turns)
        lines, episodes = (
            logs.with_name("text").joinpath(f"{split}.{name}").read_text().splitlines()
            for name in ("origin.txt", "dialogue.jsonl")
        )
        with (logs / f"{split}.jsonl").open("w") as file:
            for number, ids in enumerate(map(json.loads, episodes)):
                photo = str(paths[(number + len(split)) % photos])
                row = {"image": photo, "turns": [{"text": lines[turn]} for turn in ids]}
                print(json.dumps(row), file=file)
    return paths[0]


def seconds(work: Path, train: int, held: int, photos: int, size: str) -> dict[str, float]:
    photo, raw, data = write_logs(work / "logs", train, held, photos), work / "raw", work / "data"
    task, path = f"{data} {OURS} --no-progress-bar", f"--path {work}/checkpoint_last.pt"
    search = f"fairseq-generate {task} {path} --max-len-b 9 --mi-terms length --quiet"
    lines = {
        "--help": "mmdial --help",
        "ingest": f"mmdial ingest {work}/logs {raw}",
        "extract": f"mmdial extract {raw} --features",
        "prepare": f"mmdial prepare openvidial {raw} {data}",
        "check": f"mmdial check {data}",
        "fairseq-train, one update": f"fairseq-train {task} --arch coarse_visual {size} "
        f"--optimizer adam --batch-size 32 --max-update 1 --disable-validation --save-dir {work}",
        "fairseq-generate, valid": f"{search} --gen-subset valid --nbest-out {work}/valid.jsonl",
        "fairseq-generate, test": f"{search} --gen-subset test --nbest-out {work}/test.jsonl",
        "tune": f"mmdial tune {work}/valid.jsonl",
        "score": f"mmdial score {work}/test.jsonl",
        "report": f"mmdial report {work}/test.jsonl --out {work}/report.html",
        "grounding": f"mmdial grounding {data} {path}",
        "adversarial": f"mmdial adversarial {data} --valid {work}/valid.jsonl "
        f"--test {work}/test.jsonl --updates {JUDGE_UPDATES} --train-flags=--patience=-1",
        "export": f"mmdial export {work}/model {path} --max-len-b 9",
        "load": f"python -c \"import mmdial_fairseq; mmdial_fairseq.load('{work}/model')\"",
        "chat, to its first reply": f"sh -c 'echo Hi | mmdial chat {work}/model --image {photo}'",
    }
    commands = {name: command(line).seconds for name, line in lines.items()}
    text = raw / "test.origin.txt"
    return commands | calls(f"{work}/model {text} {photo}") | visdial_calls(work, text, size)


def calls(arguments: str) -> dict[str, float]:
    done = command(f"python -m benchmarks.calls {arguments}")
    return {row["call"]: row["seconds"] for row in done.records("call")}


def visdial_calls(work: Path, text: Path, size: str) -> dict[str, float]:
    """With a generator and a DualVD, which have had one update on dialogs of those turns."""
    lines, data, found = text.read_text().splitlines(), work / "visdial", {}
    rounds = [{"question": number, "answer": number} for number in range(len(lines))]
    dialogs = [
        {"image_id": start, "caption": lines[start], "dialog": rounds[start : start + 10]}
        for start in range(0, len(lines), 10)
    ]
    document = {"data": {"questions": lines, "answers": lines[::-1], "dialogs": dialogs}}
    (work / "dialogs.json").write_text(json.dumps(document))
    command(f"mmdial prepare visdial {work}/dialogs.json {data} --split train --min-count 1")
    for arch, flags, search in (
        ("no_visual", size, "--max-len-b 9"),
        ("dualvd_glcap", "--criterion dualvd_ranking", ""),
    ):
        command(
            f"fairseq-train {data} --user-dir mmdial_fairseq --task visdial --arch {arch} {flags} "
            f"--optimizer adam --batch-size 4 --max-update 1 --disable-validation "
            f"--save-dir {work}/{arch}"
        )
        command(
            f"mmdial export {work}/{arch}/model --path {work}/{arch}/checkpoint_last.pt {search}"
        )
        found |= calls(f"{work}/{arch}/model {text}")
    return found


def table() -> list[list[str]]:
    columns = []
    for size in SIZES.values():
        with tempfile.TemporaryDirectory() as folder:
            columns.append(seconds(Path(folder), *size))
    return [[name, *(f"{each[name]:.2f}" for each in columns)] for name in columns[0]]


def main() -> None:
    print_table(["Command", *(f"{name}, seconds" for name in SIZES)], table())
    print(hardware())


if __name__ == "__main__":
    main()
