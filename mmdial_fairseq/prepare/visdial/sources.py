"""The files that `mmdial prepare visdial` is given, joined into one split's dialogs."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mmdial_fairseq.console import notices
from mmdial_fairseq.data.manifest import DEFAULT_SET, Manifest
from mmdial_fairseq.data.visdial.corpus import load_corpus
from mmdial_fairseq.data.visdial.dialogs import Dialogs
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.prepare.visdial.annotations import with_relevance
from mmdial_fairseq.prepare.visdial.captions import with_dense_captions
from mmdial_fairseq.prepare.visdial.dialogs import read_dialogs
from mmdial_fairseq.prepare.visdial.fields import within
from mmdial_fairseq.prepare.visdial.options import with_built_options


@dataclass(frozen=True)
class Request:
    """The arguments of `mmdial prepare visdial`, which documents them."""

    dialogs: Path
    data: Path
    split: str
    features: Path | list[Path] | None = None
    captions: Path | None = None
    dense: Path | None = None
    glove: Path | None = None
    elmo: Path | None = None
    feature_set: str = DEFAULT_SET
    copy_features: bool = False
    tokenizer_from: Path | None = None
    min_count: int = 5
    options: int | None = None
    seed: int | None = None
    overwrite: bool = False


OPTIONS, SEED = 100, 1


def gather(request: Request, earlier: Manifest | None) -> tuple[Dialogs, dict[str, Any]]:
    """The dialogs, and the split's `extra`. Prepared again, they keep what no flag gives anew."""
    dialogs = read_dialogs(request.dialogs)
    before, had = _same_split(request, earlier, dialogs)
    extra: dict[str, Any] = {}
    if request.dense:
        dialogs = with_relevance(dialogs, request.dense)
    elif before and len(dialogs.asked()):
        dialogs = replace(dialogs, relevance=before.relevance)
    if not len(dialogs.asked()):
        dialogs, extra["built_options"] = _with_options(request, dialogs, before), True
    if request.captions:
        dialogs, extra["captions"] = with_dense_captions(dialogs, request.captions)
    elif before and "captions" in had:
        dialogs = replace(dialogs, sentences=before.sentences, dense_captions=before.dense_captions)
        extra["captions"] = had["captions"]
    return dialogs, extra


def _with_options(request: Request, dialogs: Dialogs, before: Dialogs | None) -> Dialogs:
    if before and request.options is None and request.seed is None:
        return replace(dialogs, options=before.options, truth=before.truth)
    seed = SEED if request.seed is None else request.seed
    with within(request.dialogs):
        built = with_built_options(dialogs, request.options or OPTIONS, seed)
    changed = before and not np.array_equal(built.options.values, before.options.values)
    if changed and not request.overwrite:
        raise InputError(
            f"Split '{request.split}' has other built options, to which its ranks refer. Keep "
            "them by leaving out --options and --seed, or replace them with --overwrite."
        )
    return built


def _same_split(
    request: Request, earlier: Manifest | None, dialogs: Dialogs
) -> tuple[Dialogs | None, dict[str, Any]]:
    """The split as DATA has it, and its `extra`, if it was made from these very dialogs."""
    if earlier is None or request.split not in earlier.splits:
        return None, {}
    had = earlier.splits[request.split].extra
    try:
        before = load_corpus(earlier, request.split).dialogs
    except InputError:  # preparing it again is the cure
        return None, {}
    built = not len(dialogs.asked())
    if built == bool(had.get("built_options")) and _begins_with(before, dialogs, options=not built):
        return before, had
    notices.print(f"Replacing split '{request.split}', which held other dialogs.")
    return None, {}


def _begins_with(before: Dialogs, dialogs: Dialogs, *, options: bool) -> bool:
    """Dense captions come last among the sentences, so those that `before` has more are ignored."""
    new, old = dialogs.sentences, before.sentences
    pairs = [
        (new.values, old.values[: len(new.values)]),
        (new.offsets, old.offsets[: len(new.offsets)]),
        *(
            (getattr(dialogs, name), getattr(before, name))
            for name in ("image_ids", "captions", "first_rounds", "questions", "answers")
        ),
    ]
    if options:
        pairs += zip(vars(dialogs.options).values(), vars(before.options).values(), strict=True)
    return all(np.array_equal(*pair) for pair in pairs)
