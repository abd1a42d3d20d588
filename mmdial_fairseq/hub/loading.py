"""`mmdial_fairseq.load`: from a checkpoint or an exported folder to the object for its task."""

import os
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import mmdial_fairseq
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.reading import read_json

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Term = str | Callable[[list[str], str], float]

SETTINGS, FORMAT = "mmdial.json", 1  # of an exported folder
PARTS = ("backward_model", "discriminator", "dualvd", "relation_encoder")  # these name checkpoints
_SHARED = (
    *("max_src_sent", "max_obj", "max_captions", "beam_stop", "data", "seed"),
    *("backward_model", "discriminator", "mi_nbest", "mi_terms", "mi_weights"),
)
_TASK_FLAGS = {
    "openvidial": (*_SHARED, "reply_as", "ignore_speakers"),
    "visdial": (*_SHARED, "max_sentence_len", "dualvd"),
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
    dualvd: Paths | None = None,
    mi_terms: Term | Sequence[Term] | None = None,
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
    `max_src_sent=2`. They overrule an exported folder's. Several checkpoints make an ensemble.
    `relation_encoder` and `detector` say where the files given to `mmdial extract` are now.
    """
    mmdial_fairseq.register()
    from mmdial_fairseq.checkpoint.loading import load_checkpoint
    from mmdial_fairseq.checkpoint.metadata import Metadata
    from mmdial_fairseq.features.relations import Relations
    from mmdial_fairseq.hub.answers import Answerer
    from mmdial_fairseq.hub.images import Extractors
    from mmdial_fairseq.hub.replies import SEARCH_FLAGS, Replier
    from mmdial_fairseq.scoring.priors import Frequency
    from mmdial_fairseq.scoring.scorer import FunctionScorer

    paths = checkpoint, backward_model, discriminator, dualvd, relation_encoder
    flags |= {k: v and _joined(v) for k, v in zip(("checkpoint", *PARTS), paths, strict=True)}
    flags |= {"mi_terms": mi_terms, "mi_weights": mi_weights}
    flags = {name: value for name, value in flags.items() if value is not None}
    counts = None
    if os.path.isdir(flags["checkpoint"]):
        stored, counts = _exported(Path(flags.pop("checkpoint")))
        flags = stored | flags
    path, relation_encoder = flags.pop("checkpoint"), flags.pop("relation_encoder", None)
    kind = Metadata.read(path.split(os.pathsep)[0]).task
    if unknown := sorted(
        flags.keys() - {*_TASK_FLAGS.get(kind, ()), *SEARCH_FLAGS * (kind in _TASK_FLAGS)}
    ):
        raise InputError(f"{path} is for --task {kind}, and takes no {', '.join(unknown)} here.")
    if kind == "scene_graph":
        return Relations(path, cpu=cpu)

    terms = _named(flags.get("mi_terms", ()))
    flags["mi_terms"] = ",".join(terms)
    if not isinstance(flags.get("mi_weights", ""), str):
        flags["mi_weights"] = ",".join(map(str, flags["mi_weights"]))
    search = {name: flags.pop(name) for name in (*SEARCH_FLAGS, "seed") if name in flags}
    models, task = load_checkpoint(path, user_dir=user_dir, cpu=cpu, precision=precision, **flags)
    task.terms |= {name: partial(FunctionScorer, f) for name, f in terms.items() if callable(f)}
    if counts is not None:
        task.terms["frequency"] = partial(Frequency, counts)
    extractors = Extractors(cpu, relation_encoder, detector)
    return (Answerer if kind == "visdial" else Replier)(models, task, extractors, search)


def _exported(folder: Path) -> tuple[dict[str, Any], dict[int, int] | None]:
    """The arguments that the folder stands for, and any counts for the term `frequency`."""
    if not (folder / SETTINGS).is_file():
        raise InputError(
            f"{folder} has no {SETTINGS}. Name a checkpoint, or a folder from `mmdial export`."
        )
    settings = read_json(folder / SETTINGS)
    try:
        if settings["format"] > FORMAT:
            raise InputError(f"{folder} was written by a newer mmdial_fairseq. Upgrade to load it.")
        parts = {
            role: _joined([folder / Path(name).name for name in names])
            for role, names in settings["parts"].items()
        }
        counts = settings.get("reply_counts")
        return settings["arguments"] | parts, counts and {int(k): n for k, n in counts.items()}
    except KeyError, TypeError, AttributeError:
        raise InputError(f"{folder / SETTINGS} is damaged. Copy the folder again.") from None


def _named(terms: Term | Sequence[Term]) -> dict[str, Term]:
    """A function goes by its own name, with its place added where that is taken."""
    listed = terms.split(",") if isinstance(terms, str) else [terms] if callable(terms) else terms
    named: dict[str, Term] = {}
    for place, term in enumerate(filter(None, listed), 1):
        name = term if isinstance(term, str) else getattr(term, "__name__", type(term).__name__)
        taken = callable(term) and name in (*named, "forward", "backward", "visual", "dualvd")
        named[f"{name} {place}" if taken else name] = term
    return named


def _joined(paths: Paths) -> str:
    several = [paths] if isinstance(paths, str | os.PathLike) else paths
    return os.pathsep.join(os.fspath(path) for path in several)
