"""Bits a reply, with paired intervals: python bits.py DATA SPLIT FIRST.pt OTHER.pt ..."""

import math
import sys
from pathlib import Path

from mmdial_fairseq.checkpoint.loading import load_checkpoint
from mmdial_fairseq.data.openvidial.turns import score_samples
from mmdial_fairseq.metrics.bootstrap import Score, bootstrap_ratio
from mmdial_fairseq.reports.comparison import Column, comparison_tables


def bits(data: str, split: str, path: str) -> Score:
    (model,), task = load_checkpoint(path, data=data)
    task.load_dataset(split)
    dataset, backbone = task.dataset(split), model.backbone

    def loss(batch):
        with task.precision.autocast(model):
            return -backbone.log_probs(backbone.encode(**batch["net_input"]), batch["target"]).sum(
                1
            )

    nats = score_samples(dataset, loss, model, 64, f"Scoring {path}")
    return bootstrap_ratio(nats / math.log(2), 1, dataset.turns.episode[dataset.positions])


data, split, *paths = sys.argv[1:]
systems = {Path(path).parent.name: {"bits": bits(data, split, path)} for path in paths}
for table in comparison_tables(systems, {"bits": Column(f"Bits on {split}", 2)}, units="episodes"):
    print(table.render(), end="\n\n")
