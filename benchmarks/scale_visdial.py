"""`prepare` and the loader on a generated split of VisDial's size, and on a tenth of it.

python -m benchmarks.scale_visdial [DIALOGS ...]

The region file has its full size, 182 GB, but is a hole after its first images. The loader reads
those, from the page cache: its rate is that of our code, not of a disk.
"""

import json
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

from benchmarks import visdial_data
from benchmarks.harness import command, hardware, print_table
from mmdial_fairseq.data.manifest import DEFAULT_SET, Manifest
from mmdial_fairseq.data.visdial.corpus import Corpus, dialogs_path
from mmdial_fairseq.data.visdial.dataset import VisDialDataset
from mmdial_fairseq.data.visdial.regions import RegionFiles
from mmdial_fairseq.runtime.cpu import keep_freed_memory

TRAIN_DIALOGS = 123_287
QUESTIONS, ANSWERS = 3.05, 2.74  # distinct ones for each dialog, about as in VisDial 1.0
FILLED, BATCHES = 300, 100
WORDS = [f"w{number}" for number in range(30_000)]


def write_dialogs(path: Path, size: int) -> None:
    random = np.random.default_rng(0)

    def sentences(count: int, longest: int) -> list[str]:
        words = iter((random.zipf(1.3, count * longest) % len(WORDS)).tolist())
        return [
            " ".join(WORDS[next(words)] for _ in range(n))
            for n in random.integers(1, longest, count)
        ]

    questions, answers = sentences(int(QUESTIONS * size), 12), sentences(int(ANSWERS * size), 12)
    with path.open("w") as file:
        head = json.dumps({"questions": questions, "answers": answers})[:-1]
        file.write(f'{{"data": {head}, "dialogs": [')
        for image_id, caption in enumerate(sentences(size, 22)):
            options = random.integers(len(answers), size=(10, 100)).tolist()
            rounds = [
                {"question": question, "answer": row[7], "answer_options": row, "gt_index": 7}
                for question, row in zip(
                    random.integers(len(questions), size=10).tolist(), options, strict=True
                )
            ]
            file.write(
                "," * bool(image_id)
                + json.dumps({"image_id": image_id, "caption": caption, "dialog": rounds})
            )
        file.write("]}}")


def measure(size: int, work: Path) -> list[str]:
    write_dialogs(work / "train.json", size)
    visdial_data.write_regions(work / "regions.h5", list(range(size)), FILLED)
    visdial_data.write_captions(work / "captions.json", list(range(size)), WORDS)
    done = command(
        f"mmdial prepare visdial {work}/train.json {work}/data --split train "
        f"--features {work}/regions.h5 --captions {work}/captions.json"
    )

    manifest = Manifest.load(work / "data")
    tracemalloc.start()
    corpus = Corpus.load(dialogs_path(manifest, "train"))
    regions = RegionFiles(manifest.split("train").features[DEFAULT_SET], corpus.dialogs.image_ids)
    dataset = VisDialDataset(corpus, regions.read, corpus.dialogs.asked(), 6, 20)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    keep_freed_memory()
    start = time.perf_counter()
    for indices in np.random.default_rng(0).integers(FILLED, size=(BATCHES, 15)):
        dataset.collater(dataset.__getitems__(indices.tolist()))
    rate = 15 * BATCHES / (time.perf_counter() - start)
    file_size = (work / "train.json").stat().st_size
    return [
        f"{size:,}",
        f"{file_size / 1e6:.0f} MB",
        f"{done.seconds:.0f} s",
        f"{done.peak_gb:.1f} GB",
        f"{held / 1e6:.0f} MB",
        f"{rate:.0f} dialogs/s",
    ]


if __name__ == "__main__":
    rows = []
    for size in map(int, sys.argv[1:] or (TRAIN_DIALOGS // 10, TRAIN_DIALOGS)):
        with tempfile.TemporaryDirectory() as folder:
            rows.append(measure(size, Path(folder)))
    print_table(["Dialogs", "JSON", "prepare", "Its peak", "Dataset in memory", "One loader"], rows)
    print(hardware())
