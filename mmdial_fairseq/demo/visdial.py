"""`mmdial demo visdial`: DualVD and its parts, on scenes where we know what each question needs."""

import shlex
from pathlib import Path

import numpy as np

from mmdial_fairseq.console import console
from mmdial_fairseq.demo import shell
from mmdial_fairseq.demo.visdial_scenes import KINDS, QUESTIONS, draw, write_split
from mmdial_fairseq.prepare.visdial.annotations import read_ranks
from mmdial_fairseq.prepare.visdial.dialogs import read_dialogs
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

    console.rule("Training the full model and its parts")
    shell.run_together(
        [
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

    shell.run_together(
        [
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
    notes = [
        f"The share of {SIZES['test']} test questions of each kind that were answered correctly; "
        "guessing gets about 25%. The data is generated.",
        *(f"{kind}: {wording.format('cube')}?" for kind, (wording, _) in KINDS.items()),
    ]
    console.print(Table(["The question needs", *KINDS], rows, notes).render())
    console.print(f"\nSee what DualVD looked at: {directory / 'explain.html'}")


def accuracy_by_kind(dialog_file: Path, submission: Path) -> dict[str, float]:
    dialogs = read_dialogs(dialog_file)
    correct = read_ranks(dialogs, submission).argmin(axis=1) == dialogs.truth
    kinds = np.array(
        [QUESTIONS[dialogs.text(question).rstrip("?")] for question in dialogs.questions]
    )
    return {kind: float(correct[kinds == kind].mean()) for kind in KINDS}
