"""`mmdial extract`: images to feature files."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.vision import settings as defaults
from mmdial_fairseq.vision.extra import require_extra
from mmdial_fairseq.vision.settings import (
    FROM_LABELS,
    GridSettings,
    ImageSettings,
    RegionSettings,
    Settings,
    portable,
)
from mmdial_fairseq.vision.targets import corpus_targets, folder_targets


def _option(panel: str) -> Any:
    return lambda text, *names, **more: Option(*names, help=text, rich_help_panel=panel, **more)


_what, _models, _running = map(_option, ("What to extract", "Models", "Running"))


def main(
    source: Annotated[
        Path,
        Argument(
            exists=True,
            file_okay=False,
            help="A corpus in OpenViDial's layout or, with --out, a folder of numbered images.",
        ),
    ],
    out: Annotated[
        Path | None, Option(dir_okay=False, help="The .h5 file to write for a folder of images.")
    ] = None,
    name: Annotated[
        str | None, Option(help="Write a named feature set, chosen later with --feature-set.")
    ] = None,
    features: Annotated[bool, _what("One vector an image.", "--features")] = False,
    objects: Annotated[bool, _what("Regions: boxes, labels and vectors.", "--objects")] = False,
    relations: Annotated[
        Path | None,
        _what("Also embed every pair of regions, with this relation_encoder checkpoint."),
    ] = None,
    captions: Annotated[bool, _what("Also caption the best regions.", "--captions")] = False,
    grids: Annotated[
        bool, _what("Whole feature maps, to train a relation encoder on.", "--grids")
    ] = False,
    backbone: Annotated[
        str | None,
        _models("The timm model that gives all vectors.", show_default=defaults.BACKBONE),
    ] = None,
    image_size: Annotated[
        int | None, _models("Its input for --features.", min=32, max=4096, show_default="its own")
    ] = None,
    grid_size: Annotated[
        int | None,
        _models("Its input for regions.", min=32, max=4096, show_default=str(defaults.GRID_SIZE)),
    ] = None,
    detector: Annotated[
        str,
        _models("A Hugging Face detector, or torchvision's fasterrcnn_NAME[:WEIGHTS_FILE]."),
    ] = defaults.DETECTOR,
    detector_size: Annotated[
        int | None, _models("Its input's shorter side.", min=32, max=4096, show_default="its own")
    ] = None,
    max_objects: Annotated[
        int | None, _models("Regions kept.", min=1, max=100, show_default="20, or 36 with --out")
    ] = None,
    min_score: Annotated[
        float, _models("Less certain regions are dropped.", min=0, max=1)
    ] = defaults.MIN_SCORE,
    captioner: Annotated[
        str | None,
        _models("A Hugging Face image-to-text model.", show_default="the detector's labels"),
    ] = None,
    max_captions: Annotated[int, _models("Captions kept.", min=1, max=100)] = 6,
    precision: Annotated[
        Literal["auto", "fp32", "bf16"], _running("auto is bfloat16 where the hardware has it.")
    ] = "auto",
    cpu: Annotated[bool, _running("Use the CPU even if there is a GPU.", "--cpu")] = False,
    batch_size: Annotated[
        int | None, _running("Images at a time.", min=1, show_default="8, or 32 on a GPU")
    ] = None,
    workers: Annotated[int, _running("Threads that decode.", min=1)] = min(os.cpu_count() or 1, 16),
    num_shards: Annotated[int, _running("Machines that share the work.", min=1)] = 1,
    shard_id: Annotated[int, _running("This machine's number, from 0.", min=0)] = 0,
    skip_bad: Annotated[
        bool, _running("Give missing and corrupt images rows of zeros.", "--skip-bad")
    ] = False,
    overwrite: Annotated[
        bool, _running("Replace files made from other images or settings.", "--overwrite")
    ] = False,
) -> None:
    """Compute the features that `prepare` reads. Run it again to resume.

    By default: --features and --objects for a corpus, --objects for a folder of images.
    """
    require_extra("timm", "torchvision", "transformers", "filelock")
    if shard_id >= num_shards:
        raise InputError(f"--shard-id counts from 0, and must be below --num-shards {num_shards}.")
    captions = captions or bool(captioner)
    objects = objects or captions or bool(relations)
    if not (features or objects or grids):
        features, objects = not out, True

    network = portable(backbone or defaults.BACKBONE)
    grid = GridSettings(network, grid_size or defaults.GRID_SIZE)
    wanted: dict[str, Settings] = {}
    if features:
        wanted["features"] = ImageSettings(network, image_size)
    if grids:
        wanted["grids"] = grid
    if objects:
        wanted["objects"] = regions = RegionSettings(
            name=portable(detector),
            size=detector_size,
            backbone=grid.name,
            grid_size=grid.size,
            max_objects=max_objects or (36 if out else 20),
            min_score=min_score,
            captions=portable(captioner) if captioner else FROM_LABELS if captions else None,
            max_captions=max_captions,
        )
        if relations:
            from mmdial_fairseq.vision.relations import with_relations

            wanted["objects"] = with_relations(regions, relations, backbone and network, grid_size)

    if out:
        targets = folder_targets(source, out, wanted, name)
    else:
        targets = corpus_targets(source, wanted, name, allow_missing=skip_bad)

    from mmdial_fairseq.vision.extraction import Run, extract
    from mmdial_fairseq.vision.pretrained import Compute

    compute = Compute.choose(precision, cpu=cpu)
    batch_size = batch_size or (8 if compute.device.type == "cpu" else 32)
    extract(targets, compute, Run(batch_size, workers, num_shards, shard_id, skip_bad, overwrite))
