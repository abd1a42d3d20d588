"""The results of `mmdial adversarial` as tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from mmdial_fairseq.metrics.bootstrap import Scores
from mmdial_fairseq.reports.comparison import Column, bootstrap_note, comparison_tables
from mmdial_fairseq.reports.tables import Table

COLUMNS = {
    "taken_for_human": Column("Taken for human", 3),
    "caught": Column("Caught", 3),
    "accuracy": Column("Judge's accuracy", 3),
}
NOTES = [
    "Taken for human is adversarial success as the paper defines it. The paper's figures fall as "
    "its models improve, so they read as Caught.",
    "Accuracy is over human and generated replies together. Near 0.5 the judge is guessing, and "
    "the other two columns show only which way it leans.",
]


def adversarial_tables(
    scores: Mapping[str, Scores], systems: Sequence[str], episodes: int
) -> list[Table]:
    """Systems and controls in one table, then paired tests among the systems alone."""
    units = f"{episodes:,} episodes"
    table, *_ = comparison_tables(scores, COLUMNS, units=units)
    _, *tests = comparison_tables({name: scores[name] for name in systems}, COLUMNS, units=units)
    *tables, last = table, *tests
    return [*tables, replace(last, notes=[bootstrap_note(units), *NOTES])]
