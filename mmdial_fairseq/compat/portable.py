"""A checkpoint as NAME.safetensors and NAME.json, which fairseq is given as one of its own."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.reading import read_json

SUFFIX = ".safetensors"
MAIN = f"model{SUFFIX}"  # in an exported folder: the generator or the ranker
_TENSOR = "$tensor"


def save_portable(state: dict[str, Any], path: Path) -> None:
    """`state` holds only JSON's types and tensors. Tied tensors are stored once."""
    tensors: dict[str, torch.Tensor] = {}
    names: dict[object, str] = {}

    def refer(value: Any, name: str) -> Any:
        if isinstance(value, dict):
            return {key: refer(each, f"{name}.{key}".lstrip(".")) for key, each in value.items()}
        if not isinstance(value, torch.Tensor):
            return value
        name = names.setdefault((value.data_ptr(), value.shape, value.dtype), name)
        tensors[name] = value.contiguous().clone()
        return {_TENSOR: name}

    text = json.dumps(refer(state, ""), indent=1)
    save_file(tensors, path)
    path.with_suffix(".json").write_text(text + "\n", encoding="utf-8")
    path.chmod(path.with_suffix(".json").stat().st_mode)  # safetensors hides its files from others


def load_portable(path: Path) -> dict[str, Any]:
    try:
        tensors = load_file(path)
        state = read_json(
            path.with_suffix(".json"), lambda x: tensors[x[_TENSOR]] if _TENSOR in x else x
        )
        return {
            **{key: state[key] for key in ("cfg", "model", "task_state")},
            "extra_state": {"train_iterator": {"epoch": 1}},
            "optimizer_history": [],
        }
    except SafetensorError, KeyError, TypeError:
        raise InputError(
            f"{path}: it is cut off, or `mmdial export` did not write it. Copy the folder again."
        ) from None
