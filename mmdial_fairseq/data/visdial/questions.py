"""Questions that are given as text, each laid out as a dialog of its own."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmdial_fairseq.data.ragged import Ragged, offsets_of
from mmdial_fairseq.data.visdial.corpus import Corpus
from mmdial_fairseq.data.visdial.dataset import Limits, VisDialDataset
from mmdial_fairseq.data.visdial.dialogs import UNKNOWN, Dialogs, distinct_captions, pack_texts
from mmdial_fairseq.text.tokenizers import Tokenizer


def question_dataset(
    contexts: Sequence[Sequence[str]],
    options: Sequence[Sequence[str]],
    scenes: Sequence[Mapping[str, Any]],
    tokenizer: Tokenizer,
    limits: Limits,
) -> VisDialDataset:
    """A context is the caption, the earlier questions and answers in turn, and the question.

    A scene has the image's arrays, and perhaps its `captions`.
    """
    ids: dict[str, int] = {}

    def sentences(texts: Sequence[str]) -> list[int]:
        return [ids.setdefault(text, len(ids)) for text in texts]

    asked, answered, offered = [], [], []
    for (_, *said), own in zip(contexts, options, strict=True):
        asked += sentences(said[::2])
        answered += [*sentences(said[1::2]), UNKNOWN]
        offered += [*[[]] * (len(said) // 2), sentences(own)]
    captions = sentences([context[0] for context in contexts])
    dense = [sentences(distinct_captions(scene.get("captions", ()))) for scene in scenes]
    dialogs = Dialogs(
        sentences=pack_texts(list(ids)),
        image_ids=np.arange(len(contexts)),
        captions=np.array(captions),
        dense_captions=Ragged.of(dense),
        first_rounds=offsets_of([len(context) // 2 for context in contexts]),
        questions=np.array(asked),
        answers=np.array(answered),
        options=Ragged.of(offered),
        truth=np.full(len(asked), UNKNOWN),
        relevance=Ragged.empty(len(asked), np.float32),
    )
    regions = [{name: x for name, x in scene.items() if name != "captions"} for scene in scenes]
    return VisDialDataset(
        Corpus.encode(dialogs, tokenizer),
        lambda chosen: [regions[n] for n in chosen],
        dialogs.asked(),
        *limits,
    )
