"""`manifest.json`: what a prepared directory holds. It is written last, so it marks it as whole."""

import json
import logging
import os
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from mmdial_fairseq.data.features import FeatureFile, sampled_checksum
from mmdial_fairseq.errors import DamagedDirectory, InputError
from mmdial_fairseq.text.tokenizers import Tokenizer
from mmdial_fairseq.text.vocabulary import Vocabulary, read_symbols
from mmdial_fairseq.writing import write_text

logger = logging.getLogger(__name__)

FORMAT = 1
MANIFEST = "manifest.json"
TOKENIZER_MODEL = "sentencepiece.model"
DEFAULT_SET = "default"
SPLIT_ALIASES = {"dev": "valid", "val": "valid"}


@dataclass
class Split:
    counts: dict[str, int]
    # feature set -> input ("features", "objects", "boxes", "relations") -> file
    features: dict[str, dict[str, FeatureFile]] = field(default_factory=dict)
    extra: dict[str, Any] = field(default_factory=dict)  # whatever else the task keeps, as JSON
    # input -> why its file cannot be used; only a model that needs it is refused. Never stored.
    faults: dict[str, str] = field(default_factory=dict)


@dataclass
class Manifest:
    directory: Path
    task: str
    vocabulary: Vocabulary
    splits: dict[str, Split] = field(default_factory=dict)
    extra: dict[str, Any] = field(default_factory=dict)
    # entry of the directory -> its CRC-32. Feature files have fingerprints instead.
    checksums: dict[str, int] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)  # every file that `prepare` has put there

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer.of(self.vocabulary)

    def record(self, *entries: Path) -> None:
        """Note the checksums of files or folders that are about to move into the directory."""
        self.checksums |= {entry.name: _checksum(entry, set()) for entry in entries}

    def verify(self, *names: str) -> None:
        """Refuse entries that have changed since they were recorded."""
        for name in names:
            recorded = self.checksums.get(name)
            if recorded is not None and _checksum(self.directory / name, self.written) != recorded:
                raise InputError(
                    f"{self.directory / name} is damaged or missing: it is not as it was prepared. "
                    "Copy it again, or repeat the `mmdial prepare` that made it."
                )

    def split_name(self, name: str) -> str:
        """The name under which a split is stored: `dev` and `val` stand for `valid`."""
        for stored in (name, *self.splits):
            same = SPLIT_ALIASES.get(stored, stored) == SPLIT_ALIASES.get(name, name)
            if same and stored in self.splits:
                return stored
        raise InputError(
            f"{self.directory} has no split '{name}'. Its splits are: {', '.join(self.splits)}."
        )

    def split(self, name: str) -> Split:
        return self.splits[self.split_name(name)]

    @classmethod
    def load(cls, directory: Path, task: str | None = None) -> Manifest:
        """Read a directory's manifest, refusing one prepared for another task than `task`."""
        path = directory / MANIFEST
        if not path.is_file():
            fault = f"has no {MANIFEST}" if directory.is_dir() else "does not exist"
            raise InputError(
                f"{directory} {fault}. Make DATA with `mmdial prepare {task or '...'}`."
            )
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] > FORMAT:
                raise InputError(f"{path}: format {stored['format']} needs a newer mmdial_fairseq.")
            if task and stored["task"] != task:
                raise InputError(
                    f"{directory} was prepared for --task {stored['task']}, not {task}."
                )
            has_model = stored["tokenizer"] in ("sentencepiece", "moses-bpe")
            model = (
                (directory / tokenizer_file(stored["tokenizer"])).read_bytes() if has_model else b""
            )
            symbols = read_symbols(directory)
            vocabulary = Vocabulary(symbols, stored["tokenizer"], model, stored["pretokenized"])
            expected = stored["symbols"], stored.get("vocabulary_checksum", vocabulary.checksum)
            if (len(symbols), vocabulary.checksum) != expected:
                raise DamagedDirectory.because(
                    f"{directory}: dict.txt or the tokenizer beside it is not the one that the "
                    "text was prepared with"
                )
            samples = stored.get("samples", {})
            splits = {n: _load_split(directory, s, samples) for n, s in stored["splits"].items()}
            files = stored.get("checksums", {}), set(stored.get("written", []))
            return cls(directory, stored["task"], vocabulary, splits, stored["extra"], *files)
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, OSError) as error:
            raise DamagedDirectory.because(
                f"{directory} is damaged ({type(error).__name__}: {error})"
            ) from None

    def save(self, staging: Path | None = None) -> None:
        """Write the manifest to its directory, or to one that is about to become it."""
        stored = {
            "format": FORMAT,
            "task": self.task,
            "symbols": len(self.vocabulary),
            "tokenizer": self.vocabulary.tokenizer,
            "pretokenized": self.vocabulary.pretokenized,
            "splits": {name: _store_split(self.directory, s) for name, s in self.splits.items()},
            "extra": self.extra,
            "vocabulary_checksum": self.vocabulary.checksum,
            "checksums": self.checksums,
            "written": sorted(self.written),
        }
        write_text((staging or self.directory) / MANIFEST, json.dumps(stored, indent=1) + "\n")


def tokenizer_file(tokenizer: str) -> str:
    return TOKENIZER_MODEL if tokenizer == "sentencepiece" else "codes.bpe"


def _checksum(entry: Path, written: set[str]) -> int:
    """Of a file, or of a folder's arrays: those in `written`, if it lists any."""
    arrays = sorted(entry.glob("[!.]*.npy"))
    arrays = [path for path in arrays if f"{entry.name}/{path.name}" in written] or arrays
    checksum = 0
    for path in [entry] if entry.is_file() else arrays:
        with path.open("rb") as file:
            while block := file.read(2**20):
                checksum = zlib.crc32(block, checksum)
    return checksum


def _store_split(directory: Path, split: Split) -> dict[str, Any]:
    def store(file: FeatureFile) -> dict[str, Any]:
        mask = file.mask and _paths_to(file.mask, directory)
        return {**vars(file), "path": _paths_to(file.path, directory), "mask": mask}

    features = {
        name: {kind: store(file) for kind, file in files.items()}
        for name, files in split.features.items()
    }
    return {"counts": split.counts, "features": features, "extra": split.extra}


def _load_split(directory: Path, stored: dict[str, Any], samples: dict[str, int]) -> Split:
    """Some manifests have `samples` for fingerprints: by path, a checksum of four blocks."""

    def load(file: dict[str, Any]) -> FeatureFile:
        paths = file["path"]
        sample = (4, samples[paths[0]]) if paths[0] in samples else ()
        file["fingerprint"] = tuple(file.get("fingerprint", sample))
        file["path"] = _resolve(paths, directory, file["fingerprint"])
        file["mask"] = file["mask"] and file["path"].with_name(Path(file["mask"][0]).name)
        return FeatureFile(**{**file, "shape": tuple(file["shape"])})

    features = {
        name: {kind: load(file) for kind, file in files.items()}
        for name, files in stored["features"].items()
    }
    return Split(stored["counts"], features, stored["extra"])


def _paths_to(path: Path, directory: Path) -> list[str]:
    """For a file outside the directory, the absolute path and then the relative one, so that
    DATA can move alone or together with its features.
    """
    absolute = os.path.abspath(path)
    relative = os.path.relpath(absolute, os.path.abspath(directory))
    return [absolute, relative] if relative.startswith("..") else [relative]


def _resolve(stored: list[str], directory: Path, fingerprint: tuple[int, ...]) -> Path:
    """Where the two paths lead to different files, the one that was prepared."""
    paths = [Path(os.path.normpath(directory / path)) for path in stored]
    found = [path for path in paths if path.exists()] or paths[:1]
    if len(found) == 1 or found[0].samefile(found[1]) or not fingerprint:
        return found[0]
    blocks, prepared, *_ = fingerprint
    absolute, relative = (sampled_checksum(path, blocks) for path in found)
    chosen, other = reversed(found) if absolute != relative == prepared else found
    if absolute != relative:
        logger.warning(f"Reading {chosen}, and not {other}. To change that, prepare again.")
    return chosen
