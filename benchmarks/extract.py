"""`mmdial extract --features` beside the usual float32 loop over ResNet-50, decoding included.

python -m benchmarks.extract
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

from benchmarks.harness import DEVICE, Row, command, report
from mmdial_fairseq.features.settings import BACKBONE
from mmdial_fairseq.runtime.precision import resolve_precision

IMAGES = 640 if DEVICE.type == "cpu" else 20_000
FEW = 8  # a run on this many measures the start-up, which is then subtracted
BATCH = 16
FLOPS = 8.2e9
SIZES = {"1280x720 frames": (1280, 720), "320x240 images": (320, 240)}


def write_images(folder: Path, size: tuple[int, int], count: int) -> list[Path]:
    """Smooth pictures with grain. No two are equal, so none is skipped as a repeat."""
    random = np.random.default_rng(0)
    smooth = Image.fromarray(random.integers(20, 235, (18, 32, 3), np.uint8)).resize(size)
    grainy = np.asarray(smooth) + random.normal(0, 4, (size[1], size[0], 1))
    pixels = grainy.clip(0, 255).astype(np.uint8)
    folder.mkdir()
    paths = [folder / f"{number}.jpg" for number in range(count)]
    for number, path in enumerate(paths):
        Image.fromarray(np.roll(pixels, divmod(number, size[0]), (0, 1))).save(path, quality=90)
    return paths


def seconds_for(folder: Path) -> tuple[float, float]:
    finished = command(f"mmdial extract '{folder}' --features --out '{folder}.h5'")
    return finished.seconds, finished.peak_gb


@torch.no_grad()
def plain_rate(model: torch.nn.Module, paths: list[Path]) -> float:
    """The best of a few batches, after timm's own recipe."""
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    times = []
    for first in range(0, len(paths), BATCH)[:5]:
        start = time.perf_counter()
        images = [Image.open(path).convert("RGB") for path in paths[first : first + BATCH]]
        model(torch.stack([transform(image) for image in images]).to(DEVICE)).cpu()
        times.append(time.perf_counter() - start)
    return BATCH / min(times)


def rows() -> list[Row]:
    model = timm.create_model(BACKBONE, pretrained=True, num_classes=0).eval().to(DEVICE)
    precision, measured = resolve_precision("auto", DEVICE), []
    with tempfile.TemporaryDirectory() as scratch:
        write_images(Path(scratch, "few"), (320, 240), FEW)
        start_up, _ = seconds_for(Path(scratch, "few"))
        for name, size in SIZES.items():
            paths = write_images(Path(scratch, name), size, FEW + IMAGES)
            seconds, peak = seconds_for(Path(scratch, name))
            ours, plain = IMAGES / (seconds - start_up), plain_rate(model, paths)
            target = 4 if precision == "bf16" else None
            work = f"ResNet-50 features, {name}"
            measured.append(
                Row(
                    work,
                    precision,
                    ours,
                    "images/s",
                    "plain float32 loop",
                    plain,
                    target,
                    peak,
                    FLOPS,
                )
            )
    return measured


if __name__ == "__main__":
    report(rows())
