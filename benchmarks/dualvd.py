"""DualVD's training and ranking at the paper's size, through the commands, beside the literal form.

python -m benchmarks.dualvd [visdial_1.0_val.json]

The text is real, because how much of it the options share decides the speed; without an argument
it is $MMDIAL_TEST_DATA/visdial/val.json. Regions, dense captions and the ELMo table are generated.
The literal form needs about 2 GB a dialog, so on a CPU it is timed on 2 and taken by the
dialog, with no data loading and no optimizer step.
"""

import json
import os
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

from benchmarks import visdial_data
from benchmarks.harness import DEVICE, PRECISIONS, Row, command, report
from mmdial_fairseq.checkpoint.loading import load_checkpoint
from mmdial_fairseq.data.visdial.batch import prefix_tree
from mmdial_fairseq.data.visdial.dataset import VisDialDataset
from mmdial_fairseq.text.tokenizers import tokenize
from tests.visdial.literal_dualvd import LiteralDualVD, literal_rounds

GPU = DEVICE.type == "cuda"
IMAGES = 135  # nine batches; the ranked split shows these again and again
VAL_DIALOGS = 2064
WARM_UP, UPDATES = 2, 100 if GPU else 7
LITERAL_DIALOGS = 15 if GPU else 2
TARGETS = {
    ("training", "bf16"): 20,
    ("training", "fp32"): 10,
    ("ranking", "bf16"): 50,
    ("ranking", "fp32"): 30,
}


def prepare(source: Path, work: Path) -> None:
    document = json.loads(source.read_bytes())
    data, real = document["data"], document["data"]["dialogs"]
    words = sorted(
        {word for text in data["answers"] + data["questions"] for word in tokenize(text)}
    )
    visdial_data.write_regions(work / "regions.h5", list(range(IMAGES)), IMAGES)
    visdial_data.write_captions(work / "captions.json", list(range(IMAGES)), words)
    (work / "elmo.json").write_text(
        json.dumps(dict.fromkeys(words[::10], [0.1] * visdial_data.ELMO_WIDTH))
    )
    for split, size in (("train", IMAGES), ("valid", VAL_DIALOGS)):
        data["dialogs"] = [
            {**d, "image_id": i % IMAGES} for i, d in enumerate(islice(cycle(real), size))
        ]
        (work / "dialogs.json").write_text(json.dumps(document))
        command(
            f"mmdial prepare visdial {work}/dialogs.json {work}/data --split {split} --min-count 1 "
            f"--features {work}/regions.h5 --captions {work}/captions.json --elmo {work}/elmo.json"
        )


def train(work: Path, precision: str) -> tuple[float, float]:
    """Dialogs a second, and the peak memory."""
    last = WARM_UP + UPDATES
    done = command(
        f"fairseq-train {work}/data --user-dir mmdial_fairseq --task visdial "
        f"--arch dualvd --criterion dualvd_ranking --precision {precision} "
        "--batch-size 15 --optimizer adam --lr 1e-4 "
        f"--max-update {last} --disable-validation --log-format json --log-interval 1 "
        f"--distributed-world-size 1 --save-dir {work / precision} --no-epoch-checkpoints "
        f"--no-save-optimizer-state --save-interval {last}"
    )
    seconds = done.between(f'"num_updates": "{WARM_UP}"', f'"num_updates": "{last}"')
    return 15 * UPDATES / seconds, done.peak_gb


def rank(work: Path, precision: str) -> tuple[float, float]:
    """Dialogs a second over the whole command, its start included, and the peak memory."""
    done = command(
        f"mmdial rank {work}/data --path {work}/fp32/checkpoint_last.pt --split valid "
        f"--precision {precision} --num-workers {4 if GPU else 0} --out {work}/ranks.json"
    )
    return VAL_DIALOGS / done.seconds, done.peak_gb


def as_text(dataset: VisDialDataset, index: int) -> dict:
    dialogs, example = dataset.corpus.dialogs, dataset[index]
    rounds = [
        {
            "question": dialogs.text(dialogs.questions[turn]).removesuffix("?"),
            "answer": dialogs.text(dialogs.answers[turn]),
            "options": [dialogs.text(option) for option in dialogs.options[turn]],
        }
        for turn in example.rounds
    ]
    captions = [dialogs.text(caption) for caption in example.dense_captions]
    return {
        "caption": dialogs.text(example.caption),
        "captions": captions,
        "rounds": rounds,
        **example.regions,
    }


def literal(work: Path, precision: str) -> dict[str, float]:
    """Dialogs a second in training and in ranking: the better of two passes."""
    (model,), task = load_checkpoint(
        work / "fp32/checkpoint_last.pt", data=work / "data", precision=precision
    )
    task.load_dataset("train")
    dialogs = [as_text(task.dataset("train"), index) for index in range(LITERAL_DIALOGS)]
    words = model.metadata.tokenizer.dictionary
    rounds = list(
        literal_rounds(dialogs, lambda text: [words.index(word) for word in tokenize(text)])
    )
    truth = torch.tensor([turn["truth"] for turn in rounds], device=DEVICE)

    def seconds(training: bool) -> float:
        start = time.perf_counter()
        with torch.set_grad_enabled(training), task.precision.autocast(model):
            scores, _ = LiteralDualVD(model, "dualvd", dropout=0.5 * training)(rounds)
            loss = F.cross_entropy(scores, truth)
        if training:
            loss.backward()
        model.embed.trained.weight.sum().item()  # waits for a GPU
        return time.perf_counter() - start

    return {
        name: LITERAL_DIALOGS / min(seconds(name == "training") for _ in range(2))
        for name in ("training", "ranking")
    }


def rows(source: Path | None = None) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        prepare(source or Path(os.environ["MMDIAL_TEST_DATA"], "visdial/val.json"), work)
        ours = {
            (name, p): run(work, p)
            for name, run in (("training", train), ("ranking", rank))
            for p in PRECISIONS
        }
        baselines = {"fp32": literal(work, "fp32")}
        baselines["bf16"] = literal(work, "bf16") if GPU else baselines["fp32"]
        flops = products(work)
    return [
        Row(
            f"DualVD {name}",
            precision,
            rate,
            "dialogs/s",
            "literal",
            baselines[precision][name],
            5 if GPU else TARGETS[name, precision],
            peak_gb,
            flops[name],
        )
        for (name, precision), (rate, peak_gb) in ours.items()
    ]


def products(work: Path) -> dict[str, float]:
    """The operations a dialog in the LSTMs and in Eq. 7, which are nearly all; no padding."""
    _, task = load_checkpoint(work / "fp32/checkpoint_last.pt", data=work / "data")
    task.load_dataset("valid")
    dataset = task.dataset("valid")
    batch, corpus = dataset.collater(dataset.__getitems__(range(15))), dataset.corpus
    inputs, square = batch["net_input"], 2 * 512 * 2048
    said = inputs["history_lengths"].amax(1).sum() + sum(
        inputs[name]["lengths"].sum() for name in ("caption", "captions", "questions")
    )

    def tree_products(tree: dict) -> float:
        return square * (
            len(tree["node_words"]) + 2 * len(tree["forks"]) + len(tree["words"]) * 600 / 512
        )

    sentences, gate = float(said) * square * (3 + 600 / 512) / 15, 2 * 36 * 4096 * 4096
    answers = prefix_tree(*corpus.tokens.padded(np.unique(corpus.dialogs.options.values), limit=20))
    return {
        "training": 3 * (sentences + tree_products(batch["answers"]) / 15) + 2 * gate,
        "ranking": sentences + gate + tree_products(answers) / VAL_DIALOGS,
    }


if __name__ == "__main__":
    report(rows(*map(Path, sys.argv[1:])))
