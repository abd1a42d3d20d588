"""`mmdial_fairseq.load`: from a checkpoint to the object that suits its task."""

import os
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import mmdial_fairseq
from mmdial_fairseq.errors import InputError

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_TASK_FLAGS = {
    "openvidial": ("max_src_sent", "max_obj", "beam_stop", "mi_nbest", "mi_terms"),
    "visdial": ("max_captions", "max_sentence_len"),
}


@contextmanager
def _random_state_kept() -> Iterator[None]:
    """Libraries draw numbers as they are imported, which a seeded caller would then miss."""
    state = random.getstate()
    try:
        yield
    finally:
        random.setstate(state)


@_random_state_kept()
def load(
    checkpoint: Paths,
    *,
    backward_model: str | os.PathLike[str] | None = None,
    discriminator: Paths | None = None,
    mi_weights: str | Sequence[float] | None = None,
    precision: str = "auto",
    cpu: bool = False,
    user_dir: Path | None = None,
    relation_encoder: str | Path | None = None,
    detector: str | None = None,
    **flags: Any,
) -> Any:
    """A `Replier` for OpenViDial, an `Answerer` for VisDial, or `Relations` for a relation encoder.

    Arguments are `fairseq-generate`'s flags, with underscores: `beam=10`, `sampling=True`,
    `max_src_sent=2`. Several checkpoints make an ensemble. The training data is not needed.
    `relation_encoder` and `detector` say where the files given to `mmdial extract` are now.
    """
    mmdial_fairseq.register()
    from fairseq.dataclass.configs import GenerationConfig

    from mmdial_fairseq.checkpoint.loading import load_checkpoint
    from mmdial_fairseq.checkpoint.metadata import Metadata
    from mmdial_fairseq.features.relations import Relations
    from mmdial_fairseq.hub.answers import Answerer
    from mmdial_fairseq.hub.images import Extractors
    from mmdial_fairseq.hub.replies import Replier

    path = _joined(checkpoint)
    kind = Metadata.read(path.split(os.pathsep)[0]).task
    mi = {
        "backward_model": backward_model and _joined(backward_model),
        "discriminator": discriminator and _joined(discriminator),
        "mi_weights": mi_weights
        if isinstance(mi_weights, str | None)
        else ",".join(map(str, mi_weights)),
    }
    flags |= {name: value for name, value in mi.items() if value is not None}
    searching = [field.name for field in fields(GenerationConfig)]
    known = {*_TASK_FLAGS.get(kind, ()), *([*mi, *searching] if kind == "openvidial" else ())}
    if unknown := sorted(
        flags.keys() - (known - {"score_reference", "prefix_size", "constraints"})
    ):
        raise InputError(f"{path} is for --task {kind}, and takes no {', '.join(unknown)} here.")
    if kind == "scene_graph":
        return Relations(path, cpu=cpu)

    search = GenerationConfig(**{name: flags.pop(name) for name in searching if name in flags})
    models, task = load_checkpoint(path, user_dir=user_dir, cpu=cpu, precision=precision, **flags)
    extractors = Extractors(cpu, relation_encoder, detector)
    if kind == "visdial":
        return Answerer(models, task, extractors)
    return Replier(models, task, extractors, search)


def _joined(paths: Paths) -> str:
    several = [paths] if isinstance(paths, str | os.PathLike) else paths
    return os.pathsep.join(os.fspath(path) for path in several)
