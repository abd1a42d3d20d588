"""Groups of runs side by side, each compared with the first, as tables or as JSON."""

from collections.abc import Mapping
from typing import Any

from mmdial_fairseq.evaluation.groups import Group
from mmdial_fairseq.metrics.bootstrap import Difference, Estimate
from mmdial_fairseq.metrics.seeds import Runs
from mmdial_fairseq.reports.comparison import Column, difference_cell, estimates_json
from mmdial_fairseq.reports.tables import Table


def group_tables(
    groups: Mapping[str, Group], columns: Mapping[str, Column], *, units: str | None
) -> list[Table]:
    """A row for each group. With `units`, also a table of tests."""
    headings = [column.heading for column in columns.values()]
    rows = [
        [name, str(len(g.runs)), *(_spread(g.metrics[key], c.digits) for key, c in columns.items())]
        for name, g in groups.items()
    ]
    notes = ["Each figure is the mean of the runs, and sd is their standard deviation."]
    means = Table(["System", "Runs", *headings], rows, notes)
    (first, base), *others = groups.items()
    if not (units and others):
        return [means]
    differences = [
        [name, *(_test(g.metrics[key] - base.metrics[key], c.digits) for key, c in columns.items())]
        for name, g in others
    ]
    note = (
        f"± spans the 95% interval and p is two-sided, both over the runs and over {units}. "
        "Where a system has one run, or those are too few or too alike, there is no test."
    )
    return [means, Table([f"Minus {first}", *headings], differences, [note])]


def groups_json(groups: Mapping[str, Group]) -> list[dict[str, Any]]:
    """For each group: its means, their `deviations`, its `runs`, and `versus` the first group."""
    first, base = next(iter(groups.items()))
    records = []
    for name, group in groups.items():
        record = {
            "system": name,
            **{key: runs.mean for key, runs in group.metrics.items()},
            "deviations": {key: runs.deviation for key, runs in group.metrics.items()},
            "runs": [{"system": run, **estimates_json(own)} for run, own in group.runs.items()],
        }
        if name != first:
            changes = {key: runs - base.metrics[key] for key, runs in group.metrics.items()}
            p = {k: c.p_value if isinstance(c, Difference) else None for k, c in changes.items()}
            record["versus"] = {"system": first, **estimates_json(changes), "p_values": p}
        records.append(record)
    return records


def _spread(runs: Runs, digits: int) -> str:
    mean = f"{runs.mean:.{digits}f}"
    return mean if runs.deviation is None else f"{mean}\nsd {runs.deviation:.{digits}f}"


def _test(change: Estimate, digits: int) -> str:
    if isinstance(change, Difference):
        return difference_cell(change, digits)
    return f"{change.value:+.{digits}f}"
