"""Where a split's features will be read from: where they lie, or a copy in DATA."""

from dataclasses import replace
from pathlib import Path

from mmdial_fairseq.data.manifest import Split
from mmdial_fairseq.prepare.features import check_values, copy_features

_COPY = ".fp16"


def settle_features(name: str, split: Split, staging: Path | None, data: Path) -> None:
    """Check each file where it lies, or copy it by way of `staging`."""
    in_episode_order = split.extra["in_episode_order"] = []
    for feature_set, files in split.features.items():
        for kind, file in files.items():
            if staging:
                copy = copy_features(file, staging / f"{name}.{feature_set}.{kind}{_COPY}")
                files[kind] = replace(copy.fingerprinted(), path=data / copy.path.name)
            else:
                check_values(file)
                files[kind] = file.fingerprinted()
            if ".mmap" in file.path.suffixes:
                in_episode_order.append(files[kind].path.name)


def keep_copies(before: Split, split: Split, data: Path) -> None:
    """What --copy-features put into DATA stays, if RAW no longer has it: it may be all there is."""
    for feature_set, files in before.features.items():
        for kind, file in files.items():
            copied = file.path.suffix == _COPY and (data / file.path.name).exists()
            if copied and kind not in split.features.get(feature_set, {}):
                split.features.setdefault(feature_set, {})[kind] = file
                if file.path.name in before.extra["in_episode_order"]:
                    split.extra["in_episode_order"].append(file.path.name)
