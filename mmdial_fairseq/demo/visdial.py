"""`mmdial demo visdial`: DualVD and its parts, on scenes where we know what each question needs."""

import shlex
from pathlib import Path
from typing import Any

import numpy as np

from mmdial_fairseq.console import console
from mmdial_fairseq.demo import shell
from mmdial_fairseq.demo.visdial_scenes import KINDS, QUESTIONS, draw, write_split
from mmdial_fairseq.prepare.visdial.annotations import read_ranks
from mmdial_fairseq.prepare.visdial.dialogs import read_dialogs
from mmdial_fairseq.reading import read_jsonl
from mmdial_fairseq.reports.tables import Table

SIZES = {"train": 3000, "valid": 100, "test": 500}
EXPLAINED = 3
SYSTEMS = {
    "dualvd": "DualVD",
    "dualvd_vismod": "VisMod (visual half)",
    "dualvd_semmod": "SemMod (semantic half)",
    "dualvd_objrep": "ObjRep (objects only)",
    "dualvd_glcap": "GlCap (global caption only)",
}
TRAINING = """--user-dir mmdial_fairseq --task visdial --criterion dualvd_ranking
    --hidden-dim 32 --embed-dim 16 --lstm-layers 1 --dropout 0 --precision fp32
    --optimizer adam --adam-betas '(0.9, 0.98)' --lr 0.005 --batch-size 32 --max-epoch 7
    --best-checkpoint-metric mrr --maximize-best-checkpoint-metric
    --no-epoch-checkpoints --num-workers 0 --log-format simple"""
WRITING = """--user-dir mmdial_fairseq --task visdial --arch fine_visual --max-src-sent 3
    --size small --encoder-embed-dim 32 --encoder-ffn-embed-dim 64 --decoder-layers 1
    --encoder-normalize-before --decoder-normalize-before --dropout 0 --precision fp32
    --optimizer adam --adam-betas '(0.9, 0.98)' --lr 0.005 --clip-norm 1 --batch-size 64
    --lr-scheduler polynomial_decay --warmup-updates 50 --total-num-update 2200 --max-update 2200
    --no-epoch-checkpoints --num-workers 0 --log-format simple"""


def run_demo(directory: Path) -> None:
    raw, logs, at = directory / "raw", directory / "logs", shlex.quote(str(directory))
    console.rule("Drawing scenes, and dialogs about them")
    for seed, (split, size) in enumerate(SIZES.items()):
        scenes = write_split(raw, split, size, seed)
    (raw / "images").mkdir(exist_ok=True)
    for image_id, scene in enumerate(scenes[:EXPLAINED]):
        draw(scene, raw / "images" / f"test_{image_id}.png")

    console.rule("Preparing")
    for split in SIZES:
        files = f"{at}/raw/{split}"
        command = f"""mmdial prepare visdial {files}.json {at}/data --split {split}
            --features {files}.h5 --captions {files}.captions.json"""
        console.print(shell.run(command, logs / f"prepare-{split}.log"), end="")

    console.rule("Training the full model, its parts, and a model that writes answers")
    writer = f"fairseq-train {at}/data --save-dir {at}/fine_visual {WRITING}"
    shell.run_together(
        [(writer, logs / "fine_visual.log")]
        + [
            (
                f"fairseq-train {at}/data --arch {arch} --save-dir {at}/{arch} {TRAINING}",
                logs / f"{arch}.log",
            )
            for arch in SYSTEMS
        ]
    )

    console.rule("Ranking the test split's options")

    def on_test(command: str, arch: str) -> str:
        return f"mmdial {command} {at}/data --path {at}/{arch}/checkpoint_best.pt --split test"

    generate = f"""fairseq-generate {at}/data --user-dir mmdial_fairseq --task visdial --beam 2
        --path {at}/fine_visual/checkpoint_best.pt --num-workers 0 --nbest-out {at}/written.jsonl"""
    shell.run_together(
        [(generate, directory / "written.out")]
        + [
            (f"{on_test('rank', arch)} --out {at}/{arch}.json", logs / f"rank-{arch}.log")
            for arch in SYSTEMS
        ]
    )
    page = f"--images {at}/raw/images --dialogs {EXPLAINED} --out {at}/explain.html"
    shell.run(f"{on_test('explain', 'dualvd')} {page}", logs / "explain.log")

    console.rule("Which part answers which kind of question")
    rows = []
    for arch, name in SYSTEMS.items():
        shares = accuracy_by_kind(raw / "test.json", directory / f"{arch}.json")
        rows.append([name, *(f"{share:.0%}" for share in shares.values())])
    written = [row for _, row in read_jsonl(directory / "written.jsonl")]
    shares = written_accuracy(written)
    rows.append(["FineVisual (writes; objects only)", *(f"{x:.0%}" for x in shares.values())])
    notes = [
        f"The share of {SIZES['test']} test questions of each kind that were answered correctly; "
        "guessing gets about 25%. The data is generated.",
        *(f"{kind}: {wording.format('cube')}?" for kind, (wording, _) in KINDS.items()),
    ]
    console.print(Table(["The question needs", *KINDS], rows, notes).render())
    console.rule("Written answers about colours, for the scenes in raw/images")
    for row in sorted(written, key=lambda row: row["id"]):
        if row["image_id"] < EXPLAINED and _kind(row["context"][-1]) == "objects":
            asked, answer = row["context"][-1], row["hypotheses"][0]["text"]
            console.print(f"scene {row['image_id']}: {asked} {answer} (truly {row['reference']})")
    console.print(f"\nSee what DualVD looked at: {directory / 'explain.html'}")


def accuracy_by_kind(dialog_file: Path, submission: Path) -> dict[str, float]:
    dialogs = read_dialogs(dialog_file)
    correct = read_ranks(dialogs, submission).argmin(axis=1) == dialogs.truth
    return _by_kind(list(map(dialogs.text, dialogs.questions)), correct)


def written_accuracy(rows: list[dict[str, Any]]) -> dict[str, float]:
    correct = np.array([row["hypotheses"][0]["text"] == row["reference"] for row in rows])
    return _by_kind([row["context"][-1] for row in rows], correct)


def _by_kind(questions: list[str], correct: np.ndarray) -> dict[str, float]:
    kinds = np.array(list(map(_kind, questions)))
    return {kind: float(correct[kinds == kind].mean()) for kind in KINDS}


def _kind(question: str) -> str:
    return QUESTIONS[question.rstrip("?")]
