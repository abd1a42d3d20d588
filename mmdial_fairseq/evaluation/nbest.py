"""Read the files of `fairseq-generate --nbest-out`."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.evaluation.predictions import (
    Origin,
    Output,
    Prediction,
    check_one_run,
    require_references,
)
from mmdial_fairseq.reading import read_jsonl
from mmdial_fairseq.scoring.hypothesis import Hypothesis


def read_nbest(paths: Sequence[Path], *, allow_withheld: bool = False) -> Output:
    """One N-best file, or the shards of one, as a single output."""
    replies: dict[int, Prediction] = {}
    first_run = first_origin = None
    for path in paths:
        for number, record in _records(path):
            place = f"{path}, line {number}"
            try:
                reply, origin = _reply(record), _origin(record)
                settings = _settings(record, reply)
            except (KeyError, TypeError, ValueError, OverflowError) as error:
                fault = f"no {error}" if isinstance(error, KeyError) else error
                raise InputError(
                    f"{place}: {fault}. Expected a line of fairseq-generate --nbest-out."
                ) from None
            first_origin = first_origin if replies else origin
            check_one_run(first_origin, origin, place)
            if replies.setdefault(reply.id, reply) is not reply:
                raise InputError(f"{place}: id {reply.id} again. Give each shard of one run once.")
            scorers = {tuple(term is None for term in h.terms.values()) for h in reply.hypotheses}
            first_run = first_run or (scorers, settings)
            if (scorers, settings) != first_run or len(scorers) > 1:
                raise InputError(
                    f"{place}: its split, scorers, weights, speakers or tokenisation differ from "
                    "the first line's. Give the shards of one run."
                )
    if first_run is None:
        raise InputError(f"{paths[0]} is empty. Write it with fairseq-generate --nbest-out.")
    output = Output(paths[0], [replies[id] for id in sorted(replies)], origin=origin, **settings)
    if not allow_withheld:
        require_references(output)
    return output


def _records(path: Path) -> Iterator[tuple[int, Any]]:
    try:
        yield from read_jsonl(path)
    except InputError as error:
        raise InputError(f"{error} Expected what fairseq-generate --nbest-out writes.") from None


def _reply(record: Any) -> Prediction:
    hypotheses = [_hypothesis(entry) for entry in record["hypotheses"]]
    if not hypotheses:
        raise ValueError("no hypotheses")
    order = sorted(range(len(hypotheses)), key=lambda place: -hypotheses[place].forward)
    if (relevance := record.get("relevance") or []) and len(relevance) != len(order):
        raise ValueError("not one relevance for each hypothesis")
    withheld = record["reference"] is None
    return Prediction(
        id=_id(record["id"]),
        text=hypotheses[0].text,
        reference="" if withheld else _require(record["reference"], str),
        episode=_id(record["episode"]),
        context=[_require(turn, str) for turn in _require(record["context"], list)],
        hypotheses=[hypotheses[place] for place in order],
        truth=None if record.get("truth") is None else order.index(record["truth"]),
        relevance=relevance and [_number(relevance[place]) for place in order],
        withheld=withheld,
        image_id=int(record["image_id"]) if "image_id" in record else None,
    )


def _settings(record: Any, reply: Prediction) -> dict[str, Any]:
    """The fields of `Output` that every row repeats."""
    terms, weights = reply.hypotheses[0].terms, _require(record.get("weights", []), list)
    if weights and len(weights) != len(terms):
        raise ValueError(f"{len(weights)} weights for {len(terms)} terms")
    return {
        "pretokenized": bool(record.get("pretokenized")),
        "split": record.get("split"),
        "reply_as": _require(record.get("reply_as", ""), str),
        "captioned": reply.image_id is not None,
        "weights": dict(zip(terms, map(_number, weights), strict=False)),
    }


def _origin(record: Any) -> Origin | None:
    if "system" not in record:
        return None
    return Origin(_require(record["system"], str), _require(record["data"], str))


def _hypothesis(entry: Any) -> Hypothesis:
    def term(value: Any) -> float | None:
        return None if value is None else _number(value)

    visual, own = entry["visual"], entry.get("own", {})
    return Hypothesis(
        _require(entry["text"], str),
        _number(entry["score"]),
        _number(entry["forward"]),
        term(entry["backward"]),
        list(map(_number, visual)) if isinstance(visual, list) else term(visual),
        {name: _number(value) for name, value in _require(own, dict).items()},
    )


def _id(value: Any) -> int:
    if not 0 <= (id := int(value)) < 2**63:
        raise ValueError(f"an id of {value}")
    return id


def _number(value: Any) -> float:
    if not math.isfinite(number := float(value)):
        raise ValueError(f"a score of {value}")
    return number


def _require(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"{value!r} is not a {kind.__name__}")
    return value
