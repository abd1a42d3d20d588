"""Writing into DATA, where only the files that an earlier `prepare` wrote are replaced."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mmdial_fairseq.data.manifest import MANIFEST, Manifest
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.text.vocabulary import Vocabulary
from mmdial_fairseq.writing import staged_directory

_OUR_MANIFEST = re.compile(rb'\s*\{\s*"format":\s*\d+,\s*"task":\s*"(\w+)"')
_OUR_NAMES = (
    *("manifest.json", "dict.txt", "sentencepiece.model", "codes.bpe", "glove.npy", "elmo.npy"),
    *("*.bin", "*.idx", "*.ids.npy", "*.episodes.npy", "*.fp16"),
    *("*.dialogs/*.npy", "*.features/*.h5"),
)


def require_ours(data: Path, task: str, names: Iterable[str]) -> set[str]:
    """Refuse if any of these files is someone else's. Returns all that `prepare` wrote in DATA."""
    written = _written(data, task)
    for name in sorted(set(names) - written):
        if os.path.lexists(data / name):
            raise InputError(
                f"{data / name} would be replaced, and `mmdial prepare` did not write it. "
                "Move it away, or choose another DATA."
            )
    return written


@contextmanager
def staged_data(manifest: Manifest, *, adding: bool = False) -> Iterator[Path]:
    """Yield a folder to write in. Its files then move into DATA, and the manifest last."""
    with staged_directory(manifest.directory, MANIFEST, adding=adding) as staging:
        yield staging
        names = {MANIFEST, *_files(staging, "**/*")}
        manifest.written = names | require_ours(manifest.directory, manifest.task, names)
        manifest.save(staging)


def _written(data: Path, task: str) -> set[str]:
    if not (data / MANIFEST).is_file():
        return set()
    content = (data / MANIFEST).read_bytes()
    ours = _OUR_MANIFEST.match(content)
    if ours and ours[1] != task.encode():
        raise InputError(f"{data} was prepared for --task {ours[1].decode()}, not {task}.")
    if not ours and content.strip(b"\0"):  # a crash can leave it empty
        return set()
    with suppress(ValueError, KeyError):
        return set(json.loads(content)["written"])
    return _files(data, *_OUR_NAMES)  # the manifest is damaged, or has no list


def _files(folder: Path, *patterns: str) -> set[str]:
    paths = (path for pattern in patterns for path in folder.glob(pattern) if path.is_file())
    return {path.relative_to(folder).as_posix() for path in paths}


def is_exported(folder: Path) -> bool:
    return (folder / "model.safetensors").is_file()


def checkpoint_vocabulary(path: Path, task: str) -> Vocabulary:
    """For `--tokenizer-from CHECKPOINT`."""
    if not path.exists():
        raise InputError(f"{path} does not exist. --tokenizer-from takes DATA or a checkpoint.")
    from mmdial_fairseq.checkpoint.metadata import Metadata  # imports torch
    from mmdial_fairseq.compat.checkpoints import main_checkpoint

    metadata = Metadata.read(main_checkpoint(path))
    if metadata.task != task:
        raise InputError(f"{path} is for --task {metadata.task}, not {task}.")
    if metadata.pretrained:
        raise InputError(f"{path} is pretrained, so it reads any DATA. Leave out --tokenizer-from.")
    return metadata.vocabulary
