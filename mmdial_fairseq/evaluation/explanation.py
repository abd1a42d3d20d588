"""What DualVD attended to for each question, as plain data: the content of the paper's Figure 3."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmdial_fairseq.data.features import read_column
from mmdial_fairseq.data.visdial.dataset import VisDialDataset
from mmdial_fairseq.data.visdial.dialogs import UNKNOWN, Dialogs
from mmdial_fairseq.data.visdial.regions import RegionFiles
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.scoring.ranking import Ranking

Record = dict[str, Any]


def explain(
    models: Sequence[Any], task: Any, split: str, image_ids: Sequence[int], count: int, top: int
) -> list[Record]:
    """The dialogs about `image_ids`, or else the first `count`, with `top` answers a round."""
    if len(models) > 1:
        raise InputError("Attention belongs to one model. Give --path a single checkpoint.")
    if not task.ranks_only:
        raise InputError(f"explain shows a DualVD. For a {models[0].arch}, see `mmdial report`.")
    task.load_dataset(split)
    dataset = _chosen(task.dataset(split), split, image_ids, count)
    dialogs = dataset.corpus.dialogs
    rankings = task.ranker(models, dataset).over(dataset, batch_size=1)  # so that nothing is padded
    files = task.inputs.manifest.split(split).features.get(task.inputs.setting("feature_set"), {})
    records = []
    for dialog, own in groupby(rankings, lambda ranking: int(dialogs.dialog_of(ranking.round))):
        size, regions = (
            _image(files, dialogs.image_ids[dialog])
            if "objects" in task.inputs.needs
            else (None, [])
        )
        records.append(
            {
                "image_id": int(dialogs.image_ids[dialog]),
                "image_size": size,
                "caption": dialogs.text(dialogs.captions[dialog]),
                "history": _history(dialogs, dialog),
                "rounds": [_round(dialogs, dialog, ranking, regions, top) for ranking in own],
            }
        )
    return records


def _chosen(
    dataset: VisDialDataset, split: str, image_ids: Sequence[int], count: int
) -> VisDialDataset:
    dialogs = dataset.corpus.dialogs
    images = dialogs.image_ids[dataset.dialogs]
    if absent := set(image_ids) - set(images.tolist()):
        raise InputError(
            f"Split '{split}' has no dialog about image {min(absent)}. Try {images[0]}."
        )
    chosen = dataset.dialogs[np.isin(images, image_ids)] if image_ids else dataset.dialogs[:count]
    return replace(
        dataset, rounds=dataset.rounds[np.isin(dialogs.dialog_of(dataset.rounds), chosen)]
    )


def _history(dialogs: Dialogs, dialog: int) -> list[Record]:
    """The rounds that the model reads but does not rank: in a test dialog, all but the last."""
    rounds = dialogs.rounds(dialog)
    ranked = dialogs.options.lengths(rounds) > 0
    return [
        {
            "round_id": number + 1,
            "question": dialogs.text(dialogs.questions[turn]),
            "answer": None
            if (answer := dialogs.answers[turn]) == UNKNOWN
            else dialogs.text(answer),
        }
        for number, turn in enumerate(rounds)
        if not ranked[number] and ranked[number:].any()
    ]


def _image(files: Record, image_id: int) -> tuple[list[int] | None, list[Record]]:
    """The image's size, and each region's box and label, as far as the feature file has them."""
    source = RegionFiles(
        {name: files[name] for name in files.keys() & {"objects", "boxes"}}, np.array([image_id])
    )
    arrays, (row,) = source.read(np.array([0]))[0], source.rows["objects"]
    widths, heights, labels = (
        read_column(files["objects"].path, name) for name in ("image_w", "image_h", "labels")
    )
    labelled = labels.shape == files["objects"].shape[:2]
    sized = widths.shape == heights.shape == files["objects"].shape[:1]
    regions = [
        {
            "region": region,
            "box": arrays["boxes"][region].tolist() if "boxes" in arrays else None,
            "label": _label(labels[row, region]) if labelled else None,
        }
        for region in range(len(arrays["objects"]))
    ]
    return [int(widths[row]), int(heights[row])] if sized else None, regions


def _label(stored: Any) -> str:
    return stored.decode(errors="replace") if isinstance(stored, bytes) else str(stored)


def _round(
    dialogs: Dialogs, dialog: int, ranking: Ranking, regions: list[Record], top: int
) -> Record:
    turn, truth = ranking.round, dialogs.truth[ranking.round]
    attention = {
        name: weights.double().cpu().numpy() for name, weights in ranking.attention.items()
    }
    answers = [
        {
            "text": dialogs.text(dialogs.options[turn][place]),
            "rank": int(ranking.ranks[place]),
            "probability": float(np.exp(ranking.log_probabilities[place])),
            "true": bool(place == truth),
        }
        for place in ranking.ranks.argsort()
        if ranking.ranks[place] <= top or place == truth
    ]
    return {
        "round_id": int(turn - dialogs.first_rounds[dialog] + 1),
        "question": dialogs.text(dialogs.questions[turn]),
        **_objects(attention, regions),
        "captions": list(_captions(dialogs, dialog, attention)),
        "gate": _gate(attention["gate"]) if "gate" in attention else None,
        "answers": answers,
        "correct": None if truth == UNKNOWN else bool(ranking.ranks[truth] == 1),
    }


def _objects(attention: dict[str, NDArray], regions: list[Record]) -> Record:
    """The most attended object (Eq. 9), and the two others that it attends to most (Eq. 5)."""
    if "objects" not in attention or not regions:
        return {"object": None, "related": []}
    subject = int(attention["objects"].argmax())
    weights = attention["neighbours"][subject] if "neighbours" in attention else np.empty(0)
    others = [region for region in np.argsort(-weights) if region != subject]
    return {
        "object": {**regions[subject], "weight": float(attention["objects"][subject])},
        "related": [{**regions[region], "weight": float(weights[region])} for region in others[:2]],
    }


def _captions(dialogs: Dialogs, dialog: int, attention: dict[str, NDArray]) -> Iterator[Record]:
    if "caption" in attention:
        yield {
            "text": dialogs.text(dialogs.captions[dialog]),
            "global": True,
            "weight": float(attention["caption"]),
        }
    for sentence, weight in zip(
        dialogs.dense_captions[dialog], attention.get("captions", ()), strict=False
    ):
        yield {"text": dialogs.text(sentence), "global": False, "weight": float(weight)}


def _gate(values: NDArray) -> Record:
    visual = float(values[: len(values) // 2].sum() / values.sum())
    return {"visual": visual, "semantic": 1 - visual, "values": values.round(3).tolist()}
