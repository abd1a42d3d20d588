"""`mmdial export`: a model, its scorers and its settings as one folder that stands alone."""

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fairseq.tasks import TASK_REGISTRY

from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.compat.checkpoints import peek_checkpoint
from mmdial_fairseq.compat.portable import SUFFIX, save_portable
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.hub.loading import FORMAT, PARTS, SETTINGS, load
from mmdial_fairseq.reading import read_json
from mmdial_fairseq.reports.tables import Table, TableFormat
from mmdial_fairseq.scoring.priors import Frequency
from mmdial_fairseq.writing import locked_directory, staged_directory

CARD = "README.md"
_OF_ONE_RUN = {"data": "", "given_flags": None, "post_process": None, "seed": 1}  # task flags


def export(folder: Path, path: str, *, overwrite: bool, **arguments: Any) -> list[Path]:
    """`arguments` are those of `load`, which checks them. Returns the files written."""
    arguments = {name: value for name, value in arguments.items() if value is not None}
    with locked_directory(folder, SETTINGS):
        earlier = _earlier_files(folder, overwrite)
        model = load(path, cpu=True, **arguments)
        if not hasattr(model, "task"):
            raise InputError(f"{path} neither writes nor ranks. Give a generator or a DualVD.")
        parts = {"checkpoint": path, **{k: str(arguments.pop(k)) for k in PARTS if k in arguments}}
        for each in (*model.models, *model.reranker.models):
            if encoder := each.metadata.extractors.get("relations", {}).get("relations"):
                parts.setdefault("relation_encoder", encoder)
        plugin = arguments.pop("user_dir", None)
        arguments.pop("data", None)
        settings: dict[str, Any] = {"format": FORMAT, "arguments": arguments, "parts": {}}
        if any(model.reranker.scorers.values()):
            arguments["mi_weights"] = model.reranker.weights
        if isinstance(term := model.reranker.own.get("frequency"), Frequency):
            settings["reply_counts"] = term.counts  # by a digest of each reply, not by its text
        with staged_directory(folder, SETTINGS) as staging:
            rows = []
            for role, paths in parts.items():
                settings["parts"][role] = []
                for number, source in enumerate(paths.split(os.pathsep), 1):
                    name = f"{role.replace('checkpoint', 'model')}{f'-{number}' * (number > 1)}"
                    rows.append([name, *_save(source, staging / f"{name}{SUFFIX}")])
                    settings["parts"][role].append(f"{name}{SUFFIX}")
            card = _card(model.models[0], rows, arguments, plugin=bool(plugin))
            (staging / CARD).write_text("\n\n".join(card) + "\n", encoding="utf-8")
            written = [folder / file.name for file in sorted(staging.iterdir())]
            (staging / SETTINGS).write_text(json.dumps(settings, indent=1) + "\n", encoding="utf-8")
        for file in earlier - set(written):
            file.unlink(missing_ok=True)
    return [*written, folder / SETTINGS]


def _earlier_files(folder: Path, overwrite: bool) -> set[Path]:
    if not any(folder.glob("[!.]*")):
        return set()
    if not (folder / SETTINGS).is_file():
        raise InputError(f"{folder} holds other files. Name a new folder.")
    if not overwrite:
        raise InputError(f"{folder} holds an exported model. Name another, or pass --overwrite.")
    names = [name for each in read_json(folder / SETTINGS)["parts"].values() for name in each]
    return {folder / f"{Path(name).stem}{suffix}" for name in names for suffix in (SUFFIX, ".json")}


def _save(source: str, target: Path) -> list[str]:
    """Write the weights and what builds their model. Returns the card's row for it."""
    state = peek_checkpoint(source)
    metadata, config = Metadata.from_state(state["task_state"], source), state["cfg"]
    model, origin = dict(config["model"]), metadata.pretrained.get("name", "")
    if origin:
        model["pretrained"] = origin = Path(origin).name if os.path.isdir(origin) else origin
        kept = {**metadata.pretrained, "name": origin}
        kept["config"] = {**kept["config"], "_name_or_path": origin}
        metadata = metadata.with_pretrained(metadata.vocabulary, kept)
    extractors = {
        name: {k: Path(v).name if k == "relations" and v else v for k, v in made.items()}
        for name, made in metadata.extractors.items()
    }
    unused = getattr(TASK_REGISTRY[config["task"]["_name"]], "mi_flags", ())
    task = {key: value for key, value in config["task"].items() if key not in unused}
    task |= {key: value for key, value in _OF_ONE_RUN.items() if key in config["task"]}
    portable = {
        "cfg": {"model": model, "task": task, "criterion": {"_name": config["criterion"]["_name"]}},
        "task_state": replace(metadata, extractors=extractors).to_state(),
        "model": dict(state["model"]),
    }
    save_portable(portable, target)
    weights = {tensor.data_ptr(): tensor.numel() for tensor in state["model"].values()}
    history = state["optimizer_history"]
    updates = f"{history[-1]['num_updates']:,}" if history else "unknown"
    return [model["_name"], origin or "nothing", f"{sum(weights.values()):,}", updates]


def _card(
    model: Any, rows: list[list[str]], arguments: dict[str, Any], *, plugin: bool
) -> Iterator[str]:
    metadata, ranks = model.metadata, "dualvd_ranking" in model.criterions
    yield f"---\nlibrary_name: mmdial_fairseq\ntags: [dialog, {metadata.task}]\n---"
    yield f"# A {model.arch} model for {metadata.task}"
    yield (
        f"It {'ranks given answers' if ranks else 'writes replies'}, and was exported with "
        f"mmdial_fairseq {version('mmdial_fairseq')}. It needs no training data."
        + " It needs the plugin that it was made with, as `--user-dir`."
        * plugin
    )
    yield f"```sh\nmmdial chat FOLDER{' --answers FILE' * ranks}\n```"
    yield 'In Python, `mmdial_fairseq.load("FOLDER")` gives the same model.'
    header = ["File", "Architecture", "Started from", "Weights", "Updates"]
    yield Table(header, rows).render(TableFormat.markdown)
    facts = {**metadata.settings, **arguments}
    for name, made in metadata.extractors.items():
        facts[name] = made.get("backbone") or made.get("name") or "not made by mmdial extract"
    if names := metadata.extra.get("speakers"):
        facts["speakers"] = ", ".join(names[:20]) + ", ..." * (len(names) > 20)
    settings = [[name, str(value)] for name, value in facts.items() if value != ""]
    yield Table(["Setting", "Value"], settings).render(TableFormat.markdown)
    yield "## Data, licence and limits"
    yield (
        "The export does not know the training data's source or licence, so whoever shares this "
        "folder should add them here. The model can repeat its training text, and can be wrong."
    )
