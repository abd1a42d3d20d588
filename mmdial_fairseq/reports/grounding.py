"""The results of `mmdial grounding`, each as a table and as JSON."""

from collections.abc import Mapping
from typing import Any

from mmdial_fairseq.metrics.bootstrap import Difference, Score
from mmdial_fairseq.reports.comparison import bootstrap_note, estimate_cell, estimates_json
from mmdial_fairseq.reports.tables import Table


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
