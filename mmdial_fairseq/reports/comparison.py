"""Estimates side by side, each compared with the first, as tables or as JSON."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from mmdial_fairseq.metrics.bootstrap import Difference, Estimate, Score, Scores
from mmdial_fairseq.reports.tables import Table


class Column(NamedTuple):
    heading: str
    digits: int


TEXT_COLUMNS = {
    **{f"bleu{n}": Column(f"BLEU-{n}", 2) for n in (1, 2, 4)},
    **{f"dist{n}": Column(f"Dist-{n}", 4) for n in (1, 2, 3, 4)},
    **{f"rouge{n}": Column(f"ROUGE-{n}", 4) for n in (1, 2, 4)},
    "length": Column("Length", 1),
}


def estimate_cell(estimate: Estimate, digits: int, scale: float = 1) -> str:
    """`14.06` over `±0.41`."""
    sign = "+" if isinstance(estimate, Difference) else ""
    margin = "" if estimate.margin is None else f"±{scale * estimate.margin:.{digits}f}"
    return f"{scale * estimate.value:{sign}.{digits}f}\n{margin}".strip()


def difference_cell(difference: Difference, digits: int, scale: float = 1) -> str:
    """`+0.21` over `±0.10` over `p=0.003`."""
    p = "p<0.001" if difference.p_value < 0.0005 else f"p={difference.p_value:.3f}"
    return f"{estimate_cell(difference, digits, scale)}\n{p}"


def bootstrap_note(units: str) -> str:
    """What `±` and `p` mean. `units` is what was resampled, such as `509 episodes`."""
    return (
        f"± spans the 95% interval and p is two-sided, both over {units}. "
        "Where they are too few or too alike, there is no interval."
    )


def comparison_tables(
    systems: Mapping[str, Scores], columns: Mapping[str, Column], *, units: str | None
) -> list[Table]:
    """A row for each system. With `units`, also the intervals and a table of paired tests."""
    headings = [column.heading for column in columns.values()]

    def cell(estimate: Estimate, digits: int) -> str:
        return estimate_cell(estimate, digits) if units else f"{estimate.value:.{digits}f}"

    rows = [
        [name, *(cell(scores[key], column.digits) for key, column in columns.items())]
        for name, scores in systems.items()
    ]
    (first, base), *others = systems.items()
    notes = [bootstrap_note(units)] if units else []
    if not (units and others):
        return [Table(["System", *headings], rows, notes)]

    differences = [
        [name, *(difference_cell(scores[key] - base[key], c.digits) for key, c in columns.items())]
        for name, scores in others
    ]
    return [
        Table(["System", *headings], rows),
        Table([f"Minus {first}", *headings], differences, notes),
    ]


def comparison_json(systems: Mapping[str, Scores]) -> list[dict[str, Any]]:
    """For each system: its name, metrics and `intervals`, and `versus` the first system."""
    first, base = next(iter(systems.items()))
    records = []
    for name, scores in systems.items():
        record = {"system": name, **estimates_json(scores)}
        if name != first:
            differences = {key: scores[key] - base[key] for key in scores}
            record["versus"] = {"system": first, **differences_json(differences)}
        records.append(record)
    return records


def estimates_json(scores: Mapping[str, Estimate]) -> dict[str, Any]:
    """Each value under its own key, and all their `intervals`."""
    values = {key: estimate.value for key, estimate in scores.items()}
    return {**values, "intervals": {key: estimate.interval for key, estimate in scores.items()}}


def differences_json(differences: Mapping[str, Difference]) -> dict[str, Any]:
    p_values = {key: difference.p_value for key, difference in differences.items()}
    return {**estimates_json(differences), "p_values": p_values}


def loss_report(own: Score, swapped: Score) -> tuple[Table, dict[str, Any]]:
    gain = swapped - own
    rows = [
        ["own", f"{own.value:.4f}", "", ""],
        ["another episode's", f"{swapped.value:.4f}", *_change(gain)],
    ]
    notes = ["The loss is in nats a token.", bootstrap_note("whole episodes")]
    record = estimates_json({"nll": own, "nll_swapped": swapped, "nll_gain": gain})
    table = Table(["Images", "Loss", "Gain from own", "p"], rows, notes)
    return table, {**record, "p_values": {"nll_gain": gain.p_value}}


def mrr_report(own: Score, falls: Mapping[str, Difference]) -> tuple[Table, dict[str, Any]]:
    rows = [["nothing", f"{own.value:.4f}", "", ""]]
    rows += [[name, f"{own.value - f.value:.4f}", *_change(f)] for name, f in falls.items()]
    named = {f"mrr_fall_{name}": fall for name, fall in falls.items()}
    record = estimates_json({"mrr": own, **named})
    table = Table(["Swapped", "MRR", "Fall", "p"], rows, [bootstrap_note("whole dialogs")])
    return table, {**record, "p_values": {name: fall.p_value for name, fall in named.items()}}


def _change(change: Difference) -> list[str]:
    return [estimate_cell(change, 4).replace("\n", " "), f"{change.p_value:.3f}"]
