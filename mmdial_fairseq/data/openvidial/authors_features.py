"""The authors' `.mmap` feature files. They have no header, and their rows are in episode order."""

from pathlib import Path

from mmdial_fairseq.data.features import MAX_REGIONS, FeatureFile
from mmdial_fairseq.errors import InputError


def find_mmap(directory: Path, split: str, kind: str) -> Path | None:
    """The whole file if it is there, else the copy (`.mmap.K`) that kept the most objects."""
    whole = directory / f"{split}.{kind}.mmap"
    copies = [path for path in directory.iterdir() if path.stem == whole.name]
    copies = [path for path in copies if path.suffix[1:].isdigit()]
    return whole if whole.exists() else max(copies, key=lambda p: int(p.suffix[1:]), default=None)


def open_mmap(path: Path, kind: str, turns: int) -> FeatureFile:
    """Work the shape out from the number of turns and the sizes of the files."""
    if kind == "features":
        return FeatureFile(path, (turns, _divide(path, 4 * turns, f"{turns:,} turns")), "<f4")
    mask = path.with_name(path.name.replace(".objects.mmap", ".objects_mask.mmap"))
    if not mask.exists():
        raise InputError(f"{path}: its mask, {mask.name}, is missing. Put it beside the file.")
    regions = _divide(mask, turns, f"{turns:,} turns")
    if regions > MAX_REGIONS:
        raise InputError(f"{mask}: it has {regions} objects a turn; the limit is {MAX_REGIONS}.")
    width = _divide(path, 4 * turns * regions, f"{turns:,} turns of {regions} objects")
    return FeatureFile(path, (turns, regions, width), "<f4", mask=mask)


def _divide(path: Path, parts: int, what: str) -> int:
    size = path.stat().st_size
    if size == 0:
        raise InputError(f"{path}: this feature file is empty. Copy or extract it again.")
    if size % parts:
        raise InputError(
            f"{path}: its {size:,} bytes do not divide into {what}. It is cut off, or belongs to "
            "another split. Copy or extract it again."
        )
    return size // parts
