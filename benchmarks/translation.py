"""Writes DATA's contexts and replies for fairseq's stock `translation` task, token for token.

python -m benchmarks.translation DATA OUT
"""

import shutil
import sys
from pathlib import Path

import numpy as np
from fairseq.data.indexed_dataset import MMapIndexedDatasetBuilder

from mmdial_fairseq.data.openvidial.directory import load_turns, open_directory
from mmdial_fairseq.data.openvidial.replies import ReplyDataset, Window
from mmdial_fairseq.data.openvidial.turns import TurnImages
from mmdial_fairseq.text.vocabulary import DICTIONARY


def export(data: Path, out: Path) -> None:
    manifest = open_directory(data)
    out.mkdir(parents=True, exist_ok=True)
    for split in manifest.splits:
        turns = load_turns(manifest, split)
        positions = np.flatnonzero(np.arange(len(turns)) > turns.opening)
        replies = ReplyDataset(turns, positions, Window(5, 1024), TurnImages({}, 0))
        for side, rows in zip(("src", "tgt"), replies.texts(np.arange(len(replies))), strict=True):
            shutil.copy(data / DICTIONARY, out / f"dict.{side}.txt")
            prefix = out / f"{split}.src-tgt.{side}"
            builder = MMapIndexedDatasetBuilder(f"{prefix}.bin", np.int32)
            for row in rows:
                builder.add_item(row[row != turns.tokenizer.pad])
            builder.finalize(f"{prefix}.idx")


if __name__ == "__main__":
    export(Path(sys.argv[1]), Path(sys.argv[2]))
