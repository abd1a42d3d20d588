"""`mmdial demo`: the main job at toy size, through the commands that users run."""

import os
from pathlib import Path

from mmdial_fairseq.console import console
from mmdial_fairseq.demo.openvidial_scenes import KINDS, write_corpus
from mmdial_fairseq.demo.shell import run, run_together
from mmdial_fairseq.reading import read_jsonl

_TASK = "data --user-dir mmdial_fairseq --task openvidial"
_TRAINING = (
    "--optimizer adam --lr 3e-3 --lr-scheduler inverse_sqrt --warmup-updates 100 --clip-norm 1 "
    "--batch-size 32 --dropout 0 --validate-interval 100 --save-interval 100 --num-workers 0 "
    "--precision fp32 --encoder-layers 1 --encoder-attention-heads 4 --encoder-ffn-embed-dim 128"
)
_DECODER = "--decoder-layers 1 --decoder-attention-heads 4 --share-decoder-input-output-embed"
_MODELS = {  # name -> what sets it apart
    "FV": f"--arch fine_visual --encoder-embed-dim 64 {_DECODER} --max-update 900",
    "CV": f"--arch coarse_visual --encoder-embed-dim 64 {_DECODER} --max-update 400",
    "NV": f"--arch no_visual --encoder-embed-dim 64 {_DECODER} --max-update 400",
    "backward": f"--arch backward_text --encoder-embed-dim 32 {_DECODER} --max-update 400",
    **{
        kind: f"--arch {kind}_discriminator --criterion negative_sampling --negatives 4 "
        "--encoder-embed-dim 48 --hidden-dim 64 --max-update 500"
        for kind in ("coarse", "fine")
    },
}
_DISCRIMINATOR_OF = {"NV": "coarse", "CV": "coarse", "FV": "fine"}


def run_demo(directory: Path) -> None:
    os.chdir(directory)
    _heading("Drawing a corpus of scenes, in raw/")
    write_corpus(Path("raw"), {"train": 800, "valid": 60, "test": 100})
    console.print(run("mmdial prepare openvidial raw data", Path("logs/prepare.log")))

    _heading("Training three generators, the backward model and two discriminators")
    run_together(
        [
            (
                f"fairseq-train {_TASK} {flags} {_TRAINING} --save-dir {name}",
                Path(f"logs/{name}.log"),
            )
            for name, flags in _MODELS.items()
        ]
    )

    _heading("Tuning the MI weights on valid")
    run_together(
        [
            (
                f"{_generate(name, 'valid', mi=True)} --nbest-out {name}-valid.jsonl",
                Path(f"logs/{name}-valid.out"),
            )
            for name in _DISCRIMINATOR_OF
        ]
    )
    weights = {
        name: run(f"mmdial tune {name}-valid.jsonl", Path(f"logs/{name}-tune.log")).splitlines()[-1]
        for name in _DISCRIMINATOR_OF
    }

    _heading("Generating on test, without and with MI")
    commands = []
    for name, flag in weights.items():
        reranked = f"{_generate(name, 'test', mi=True)} {flag} --nbest-out MI-{name}.jsonl"
        commands += [
            (_generate(name, "test"), Path(f"{name}.out")),
            (reranked, Path(f"MI-{name}.out")),
        ]
    run_together(commands)

    _heading("Results, on generated data")
    page = "mmdial report NV.out CV.out FV.out MI-NV.jsonl --raw raw --split test --out report.html"
    run(page, Path("logs/report.log"))
    outputs = " ".join(str(output) for _, output in commands)
    console.print(run(f"mmdial score {outputs} --no-intervals", Path("scores.txt")))
    _show_examples()
    console.print(f"\nThe replies beside their images: {Path('report.html').resolve()}")


def _generate(name: str, split: str, *, mi: bool = False) -> str:
    command = f"fairseq-generate {_TASK} --path {name}/checkpoint_best.pt --gen-subset {split}"
    scorers = (
        " --backward-model backward/checkpoint_best.pt"
        f" --discriminator {_DISCRIMINATOR_OF[name]}/checkpoint_best.pt"
    )
    return f"{command} --beam 5 --max-len-b 30 --num-workers 0{scorers * mi}"


def _show_examples() -> None:
    """The first test episode, whose three replies each need something else."""
    lists = {
        name: {row["id"]: row for _, row in read_jsonl(Path(f"MI-{name}.jsonl"))}
        for name in _DISCRIMINATOR_OF
    }
    for id, kind in enumerate(KINDS):
        console.print(
            f"A reply that needs the {kind}, after: {lists['NV'][id]['context'][-1]}", style="bold"
        )
        console.print(f"  truth  {lists['NV'][id]['reference']}")
        for name, rows in lists.items():
            hypotheses = rows[id]["hypotheses"]
            console.print(f"  {name:7}{max(hypotheses, key=lambda h: h['forward'])['text']}")
            console.print(f"  MI-{name:4}{hypotheses[0]['text']}")


def _heading(text: str) -> None:
    console.print(f"\n{text}", style="bold")
