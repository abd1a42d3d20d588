"""`mmdial extract`: images to feature files."""

import os
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from mmdial_fairseq.cli.options import CpuOption
from mmdial_fairseq.errors import InputError, require_extra
from mmdial_fairseq.features import settings as defaults
from mmdial_fairseq.features.settings import (
    FROM_LABELS,
    GridSettings,
    ImageSettings,
    RegionSettings,
    Settings,
    portable,
)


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
    features: Annotated[bool, Option("--features", help="One vector an image.")] = False,
    objects: Annotated[
        bool, Option("--objects", help="Regions: boxes, labels and vectors.")
    ] = False,
    relations: Annotated[
        Path | None,
        Option(help="Also embed every pair of regions, with this relation_encoder checkpoint."),
    ] = None,
    captions: Annotated[bool, Option("--captions", help="Also caption the best regions.")] = False,
    grids: Annotated[
        bool, Option("--grids", help="Whole feature maps, to train a relation encoder on.")
    ] = False,
    backbone: Annotated[
        str | None,
        Option(
            help="The timm or Hugging Face model that gives all vectors.",
            show_default=defaults.BACKBONE,
        ),
    ] = None,
    image_size: Annotated[
        int | None,
        Option(
            help="Side of the backbone's input for --features.",
            min=32,
            max=4096,
            show_default="its own",
        ),
    ] = None,
    grid_size: Annotated[
        int | None,
        Option(
            help="Side of the backbone's input for regions.",
            min=32,
            max=4096,
            show_default=str(defaults.GRID_SIZE),
        ),
    ] = None,
    detector: Annotated[
        str,
        Option(help="A Hugging Face detector, or torchvision's fasterrcnn_NAME[:WEIGHTS_FILE]."),
    ] = defaults.DETECTOR,
    detector_size: Annotated[
        int | None,
        Option(
            help="Shorter side of the detector's input.", min=32, max=4096, show_default="its own"
        ),
    ] = None,
    max_objects: Annotated[
        int | None,
        Option(
            help="Regions kept for each image.", min=1, max=100, show_default="20, or 36 with --out"
        ),
    ] = None,
    min_score: Annotated[
        float, Option(help="Less certain regions are dropped.", min=0, max=1)
    ] = defaults.MIN_SCORE,
    captioner: Annotated[
        str | None,
        Option(help="A Hugging Face image-to-text model.", show_default="the detector's labels"),
    ] = None,
    max_captions: Annotated[int, Option(help="Captions kept for each image.", min=1, max=100)] = 6,
    precision: Annotated[
        Literal["auto", "fp32", "bf16"], Option(help="auto is bfloat16 where the hardware has it.")
    ] = "auto",
    cpu: CpuOption = False,
    batch_size: Annotated[
        int | None, Option(help="Images at a time.", min=1, show_default="8, or 32 on a GPU")
    ] = None,
    workers: Annotated[int, Option(help="Threads that decode.", min=1)] = min(
        os.cpu_count() or 1, 16
    ),
    num_shards: Annotated[int, Option(help="Machines that share the work.", min=1)] = 1,
    shard_id: Annotated[int, Option(help="This machine's number, from 0.", min=0)] = 0,
    skip_bad: Annotated[
        bool, Option("--skip-bad", help="Give missing and corrupt images rows of zeros.")
    ] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace files extracted from other images or settings.")
    ] = False,
) -> None:
    """Compute the features that `prepare` reads. Run it again to resume.

    By default: --features and --objects for a corpus, --objects for a folder of images.
    """
    from mmdial_fairseq.features.targets import corpus_targets, folder_targets

    require_extra("timm", "torchvision")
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
            from mmdial_fairseq.features.relations import with_relations

            wanted["objects"] = with_relations(regions, relations, backbone and network, grid_size)

    if out:
        targets = folder_targets(source, out, wanted, name)
    else:
        targets = corpus_targets(source, wanted, name, allow_missing=skip_bad)

    from mmdial_fairseq.features.compute import Compute
    from mmdial_fairseq.features.extraction import Run, extract

    compute = Compute.choose(precision, cpu=cpu)
    batch_size = batch_size or (8 if compute.device.type == "cpu" else 32)
    extract(targets, compute, Run(batch_size, workers, num_shards, shard_id, skip_bad, overwrite))
