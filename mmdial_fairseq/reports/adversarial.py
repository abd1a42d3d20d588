"""The results of `mmdial adversarial` as tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from mmdial_fairseq.metrics.bootstrap import Scores
from mmdial_fairseq.reports.comparison import (
    Column,
    bootstrap_note,
    comparison_json,
    comparison_tables,
)
from mmdial_fairseq.reports.tables import Table

COLUMNS = {
    "taken_for_human": Column("Taken for human", 3),
    "caught": Column("Caught", 3),
    "accuracy": Column("Judge's accuracy", 3),
}
GUESSING_MARGIN = 0.25  # where the accuracy has no interval, as when the judge is never wrong
NOTE = (
    "Taken for human is adversarial success as the paper defines it. The paper's figures fall as "
    "its models improve, so they read as Caught. Accuracy is over human and generated replies."
)


def adversarial_tables(
    scores: Mapping[str, Scores], systems: Sequence[str], episodes: int
) -> list[Table]:
    """Systems and controls in one table, then paired tests among the systems alone.

    A judge that guesses has only an accuracy: its shares show just which way it leans.
    """
    units = f"{episodes:,} episodes"
    table, *_ = comparison_tables(scores, COLUMNS, units=units)
    rows = [
        [name, "judge guesses", "", accuracy]
        if _guesses(scores[name])
        else [name, *shares, accuracy]
        for name, *shares, accuracy in table.rows
    ]
    compared = {name: scores[name] for name in systems}
    columns = (
        {"accuracy": COLUMNS["accuracy"]} if any(map(_guesses, compared.values())) else COLUMNS
    )
    _, *tests = comparison_tables(compared, columns, units=units)
    *tables, last = replace(table, rows=rows), *tests
    return [*tables, replace(last, notes=[bootstrap_note(units), NOTE])]


def adversarial_json(scores: Mapping[str, Scores]) -> list[dict[str, Any]]:
    return [
        record | {"judge_guesses": _guesses(scores[record["system"]])}
        for record in comparison_json(scores)
    ]


def _guesses(scores: Scores) -> bool:
    """Whether the judge's accuracy is not clearly above a half."""
    accuracy = scores["accuracy"]
    return accuracy.value - (GUESSING_MARGIN if accuracy.margin is None else accuracy.margin) <= 0.5
