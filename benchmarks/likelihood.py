"""Ranking VisDial's options by likelihood, beside scoring each (context, option) pair on its own.

python -m benchmarks.likelihood [VAL.json]

The baseline is the same model at the same precision, on batches of one round's pairs.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.harness import PRECISIONS, Row, command, report
from mmdial_fairseq.checkpoint.loading import load_checkpoint
from mmdial_fairseq.data.dataset import on_device_of
from mmdial_fairseq.data.openvidial.turns import Turns
from mmdial_fairseq.data.visdial.turns import rounds_of

DIALOGS, PAIRED_ROUNDS = 145, 15


def pair_rate(data: Path, path: Path, precision: str) -> float:
    (model,), task = load_checkpoint(path, data=data, precision=precision)
    task.load_dataset("valid")
    dataset = task.dataset("valid")
    rounds, tokenizer = rounds_of(dataset.turns), dataset.turns.tokenizer
    chosen = np.random.default_rng(0).permutation(len(dataset))[:PAIRED_ROUNDS]
    start = time.perf_counter()
    for index in chosen:
        options = rounds.dialogs.options[rounds.at(dataset.positions[index])]
        texts = Turns.from_episodes(
            [tokenizer.to_ids(list(map(rounds.dialogs.text, options)))], tokenizer
        )
        places = np.arange(len(options))
        batch = dataset.batch(np.full(len(options), index))
        batch = on_device_of(model, {**batch, "target": texts.joined(places, places + 1)})
        with torch.no_grad(), task.precision.autocast(model):
            encoded = model.backbone.encode(**batch["net_input"])
            model.backbone.log_probs(encoded, batch["target"]).sum(1).tolist()
    return len(chosen) / (time.perf_counter() - start)


def rows(dialogs: Path | None = None) -> list[Row]:
    dialogs = dialogs or Path(os.environ["MMDIAL_TEST_DATA"], "visdial/val.json")
    found = []
    with tempfile.TemporaryDirectory() as folder:
        data, path = Path(folder, "data"), Path(folder, "checkpoint_last.pt")
        command(f"mmdial prepare visdial {dialogs} {data} --split train --min-count 1")
        document = json.loads(dialogs.read_bytes())
        del document["data"]["dialogs"][DIALOGS:]
        Path(folder, "some.json").write_text(json.dumps(document))
        command(f"mmdial prepare visdial {folder}/some.json {data} --split valid")
        command(
            f"fairseq-train {data} --user-dir mmdial_fairseq --task visdial --arch no_visual "
            "--optimizer adam --lr 1e-5 --batch-size 8 --max-update 1 --disable-validation "
            f"--distributed-world-size 1 --save-dir {folder}"
        )
        for precision in PRECISIONS:
            done = command(
                f"mmdial rank {data} --path {path} --split valid --precision {precision} "
                f"--out {folder}/ranks.json"
            )
            rate = Path(folder, "ranks.json").read_text().count("ranks") / done.between(
                "Ranking", "Ranked"
            )
            peer = pair_rate(data, path, precision)
            work = "NV, ranking by likelihood"
            found.append(
                Row(work, precision, rate, "rounds/s", "each pair", peer, 10, done.peak_gb)
            )
    return found


if __name__ == "__main__":
    report(rows(*map(Path, sys.argv[1:])))
