import json

from mmdial_fairseq.cli import build_app
from tests.commands import words

TRAIN_ONLY = "--valid 0 --test 0"


def ingest(source, *flags):
    """Run the command in this process, and return its RAW."""
    raw = (source if source.is_dir() else source.parent) / "raw"
    build_app("ingest")(words("ingest", source, raw, "--overwrite", *flags), standalone_mode=False)
    return raw


def lines(path):
    return path.read_text("utf-8").split("\n")[:-1]


def episodes(raw, split="train"):
    turns = lines(raw / f"{split}.origin.txt")
    rows = map(json.loads, lines(raw / f"{split}.dialogue.jsonl"))
    return [[turns[turn] for turn in row] for row in rows]


def speakers(raw, split="train"):
    return lines(raw / f"{split}.speakers.txt")


def ids(raw, split="train"):
    return [line.split("\t")[1] for line in lines(raw / f"{split}.sources.txt")]


def write_log(path, conversations):
    path.write_text("".join(json.dumps(line) + "\n" for line in conversations))
    return path
