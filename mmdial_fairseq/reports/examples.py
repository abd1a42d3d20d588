"""Table 4 of the OpenViDial paper as a page: contexts, replies, and the lists that MI reranked."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.evaluation.predictions import Output, Prediction
from mmdial_fairseq.reports.page import Scenes, write_page

HYPOTHESES_SHOWN = 5


def choose_examples(
    systems: Mapping[str, Output], *, ids: Sequence[int], samples: int, seed: int, changed: bool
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
    if not changed:
        return first.sample(samples, seed), "drawn at random"

    shuffled = first.sample(len(first.replies), seed)
    places = [p for p in shuffled if any(s.replies[p].reranked for s in systems.values())]
    if not places:
        raise InputError(
            "MI changed no reply in these files. Give an --nbest-out file that was written with "
            "--mi-weights, or leave out --changed."
        )
    return places[:samples], "drawn at random from those that MI changed"


def write_examples(
    path: Path, systems: Mapping[str, Output], scenes: Scenes, places: Sequence[int], selection: str
) -> None:
    first = next(iter(systems.values()))
    listed = {name: output for name, output in systems.items() if output.replies[0].hypotheses}
    examples = [
        {
            "id": first.replies[place].id,
            "scene": scenes.before(first.replies[place]),
            "reference": first.replies[place].reference,
            "replies": {name: output.replies[place].text for name, output in systems.items()},
            "lists": {name: _nbest(output.replies[place]) for name, output in listed.items()},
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
        changed={n: sum(r.reranked for r in o.replies) / total for n, o in listed.items()},
    )


def _nbest(reply: Prediction) -> dict[str, Any]:
    """The top of the list in the forward model's order, and the winner wherever it stood."""
    names = [name for name, term in reply.hypotheses[0].terms.items() if term is not None]
    winner = max(reply.hypotheses, key=lambda h: (h.text == reply.text, h.score))
    scores = [[*(h.terms[name] or 0 for name in names), h.score] for h in reply.hypotheses]
    return {
        "headings": [*names, "MI"],
        "best": [max(column) for column in zip(*scores, strict=True)],
        "rows": [
            {"rank": n + 1, "text": h.text, "scores": scores[n], "chosen": h is winner}
            for n, h in enumerate(reply.hypotheses)
            if n < HYPOTHESES_SHOWN or h is winner
        ],
    }
