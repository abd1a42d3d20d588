"""Table 4 of the OpenViDial paper as a page: contexts, replies, and the lists that MI reranked."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import count
from pathlib import Path
from typing import Any

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.evaluation.predictions import Output, Prediction, best_informed
from mmdial_fairseq.reports.page import write_page
from mmdial_fairseq.reports.scenes import Scenes

HYPOTHESES_SHOWN = 5


def choose_examples(
    systems: Mapping[str, Output],
    *,
    ids: Sequence[int],
    samples: int,
    seed: int,
    changed: bool,
    differ: bool,
) -> tuple[list[int], str]:
    """The places of the replies to show, and how they were chosen, which the page states."""
    first = next(iter(systems.values()))
    if ids:
        place_of = {reply.id: place for place, reply in enumerate(first.replies)}
        if unknown := [id for id in ids if id not in place_of]:
            raise InputError(
                f"{first.path} has no id {unknown[0]}. Its ids end at {max(place_of)}."
            )
        return [place_of[id] for id in ids], "picked by id"

    places, conditions = first.shuffled(seed), []
    if changed:
        places = [p for p in places if any(s.replies[p].reranked for s in systems.values())]
        conditions.append("that MI changed")
        if not places:
            raise InputError(
                "MI changed no reply in these files. Give an --nbest-out file that was written "
                "with --mi-weights, or leave out --changed."
            )
    if differ:
        places = [place for place in places if _differ(systems, place)]
        conditions.append("on which the systems differ")
        if not places:
            raise InputError(
                f"The systems agree on every reply{' that MI changed' * changed}. "
                "Give the outputs of two that do not, or leave out --differ."
            )
    among = f" from those {' and '.join(conditions)}" if conditions else ""
    return places[:samples], f"drawn at random{among}"


def write_examples(
    path: Path, systems: Mapping[str, Output], scenes: Scenes, places: Sequence[int], selection: str
) -> None:
    first, best = next(iter(systems.values())), best_informed(list(systems.values()))
    listed = {name: output for name, output in systems.items() if output.listed}
    examples = [
        {
            "reply": best.replies[place],
            "scene": scenes.before(place),
            "differ": _differ(systems, place),
            "replies": {
                name: list(_marked(output.replies[place].text, first.replies[place].text))
                for name, output in systems.items()
            },
            "lists": {name: _nbest(o.replies[place], o.weights) for name, o in listed.items()},
        }
        for place in places
    ]
    total = len(first.replies)
    write_page(
        path,
        "report.html",
        title="Replies in their scenes",
        examples=examples,
        total=total,
        selection=selection,
        systems=list(systems),
        differing=sum(_differ(systems, place) for place in range(total)),
        changed={name: sum(r.reranked for r in o.replies) for name, o in listed.items()},
    )


def _differ(systems: Mapping[str, Output], place: int) -> bool:
    return len({tuple(output.replies[place].text.split()) for output in systems.values()}) > 1


def _marked(text: str, other: str) -> Iterator[tuple[str, bool]]:
    """The text in stretches of words and marks, and whether the other text lacks each."""
    ours, theirs = (re.findall(r"\w+|\W", each) for each in (text, other))
    for change, start, stop, *_ in SequenceMatcher(None, ours, theirs).get_opcodes():
        if stretch := "".join(ours[start:stop]):
            yield stretch, change != "equal" and not stretch.isspace()


def _nbest(reply: Prediction, weights: Mapping[str, float]) -> dict[str, Any]:
    """The top of the list in the forward model's order, the winner, and each term's favourite."""
    hypotheses = reply.hypotheses
    winner = max(hypotheses, key=lambda h: (h.text == reply.text, h.score))
    columns = [
        _column(name, [h.terms[name] or 0 for h in hypotheses], weights.get(name))
        for name, term in winner.terms.items()
        if term is not None
    ]
    columns.append(_column("MI", [h.score for h in hypotheses], None))
    favourites = {column["best"].index(True) for column in columns}
    return {
        "columns": columns,
        "weighted": bool(weights),
        "rows": [
            {"place": n, "text": h.text, "chosen": h is winner}
            for n, h in enumerate(hypotheses)
            if n < HYPOTHESES_SHOWN or n in favourites or h is winner
        ],
    }


def _column(heading: str, values: Sequence[float], weight: float | None) -> dict[str, Any]:
    """A term's values, with as many digits as it takes to tell its favourite from the others."""
    best = min(values) if weight and weight < 0 else max(values)
    others = set(values) - {best}
    digits = next(d for d in count(2) if all(round(v, d) != round(best, d) for v in others))
    return {
        "heading": heading,
        "weight": weight,
        "cells": [f"{value:.{digits}f}" for value in values],
        "best": [value == best for value in values],
    }
