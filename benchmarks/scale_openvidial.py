"""OpenViDial 2.0's size, and a tenth of it, on generated text with sparse feature files.

python -m benchmarks.scale_openvidial
"""

import os
import re
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import corpus
from benchmarks.harness import command, hardware, print_table
from mmdial_fairseq.data.openvidial.directory import by_position, load_turns, open_directory
from mmdial_fairseq.data.openvidial.replies import ReplyDataset, Window
from mmdial_fairseq.data.openvidial.turns import TurnImages
from mmdial_fairseq.runtime.cpu import keep_freed_memory

TURNS, WORDS = 5_600_000, 278_000
UPDATES = 30, 150  # after which memory is measured
TRAIN = (
    "--user-dir mmdial_fairseq --task openvidial --arch fine_visual --optimizer adam "
    "--lr 1e-4 --batch-size 128 --log-format json --log-interval 1 --no-save "
    "--validate-after-updates 1000000"
)
TINY = "--encoder-embed-dim 16 --encoder-ffn-embed-dim 16 --encoder-layers 1 --decoder-layers 1"


def loader(data: Path, max_objects: int = 20) -> tuple[ReplyDataset, list[np.ndarray]]:
    """The FineVisual training set, and an epoch's batches."""
    manifest = open_directory(data)
    turns = load_turns(manifest, "train")
    files = {"objects": manifest.split("train").features["default"]["objects"]}
    images = TurnImages(by_position(manifest, "train", files, turns), max_objects)
    positions = np.flatnonzero(np.arange(len(turns)) > turns.opening)
    replies = ReplyDataset(turns, positions, Window(5, 1024, max_objects), images, seed=1)
    batches = list(replies.batch_by_size(replies.ordered_indices(), max_sentences=128))
    np.random.default_rng(0).shuffle(batches)
    return replies, batches


def resident_gb() -> float:
    return int(re.findall(r"VmRSS:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1e6


def at_scale(turns: int) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        raw, data = Path(folder, "raw"), Path(folder, "data")
        for split, count in {"train": turns * 9 // 10, "valid": turns // 10}.items():
            corpus.write_text(raw, split, count, words=WORDS, episode=48)
            corpus.write_features(raw, split, count, sparse=True)
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        prepared = command(f"mmdial prepare openvidial {raw} {data}")
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        cores = (sum(after[:2]) - sum(before[:2])) / prepared.seconds
        started = command(f"fairseq-train {data} {TRAIN} --max-update 1")
        peaks = [
            command(f"fairseq-train {data} {TRAIN} {TINY} --max-update {n}").peak_gb
            for n in UPDATES
        ]
        return [
            f"{turns:,}",
            f"{sum(path.stat().st_size for path in raw.glob('*.objects.npy')) / 1e9:.0f} GB",
            f"{prepared.seconds:.0f} s, {prepared.peak_gb:.1f} GB, {cores:.1f} cores",
            f"{started.at('train_inner'):.0f} s",
            f"{peaks[0]:.2f}, {peaks[1]:.2f} GB",
        ]


def loader_rates(turns: int = 8000, epochs: int = 4) -> list[list[str]]:
    """On real values, with the file first out of the page cache and then in it."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        raw = Path(folder, "raw")
        corpus.write_text(raw, "train", turns)
        corpus.write_features(raw, "train", turns)
        for name, flag in {"float32, in place": "", "--copy-features": "--copy-features"}.items():
            data = Path(folder, str(len(rows)))
            command(f"mmdial prepare openvidial {raw} {data} {flag}")
            replies, batches = loader(data)
            with (
                open_directory(data)
                .split("train")
                .features["default"]["objects"]
                .path.open() as file
            ):
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            rates, memory = [], []
            for _ in range(epochs):
                start = time.perf_counter()
                for batch in batches:
                    replies.collater(batch)
                rates.append(f"{len(replies) / (time.perf_counter() - start):,.0f}")
                memory.append(f"{resident_gb():.2f}")
            rows.append([name, rates[0], rates[-1], f"{', '.join(memory)} GB"])
    return rows


def main() -> None:
    keep_freed_memory()
    columns = ["Turns", "Objects", "prepare", "First update", "Peak after 30, 150 updates"]
    print_table(columns, [at_scale(TURNS // 10), at_scale(TURNS)])
    columns = ["Objects", "Replies/s from disk", "From the page cache", "Memory after each epoch"]
    print_table(columns, loader_rates())
    print(hardware())


if __name__ == "__main__":
    main()
