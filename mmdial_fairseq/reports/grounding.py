"""The results of `mmdial grounding`, each as a table and as JSON."""

from typing import Any

from mmdial_fairseq.metrics.bootstrap import Estimate, Scores
from mmdial_fairseq.reports.comparison import bootstrap_note, estimates_json
from mmdial_fairseq.reports.tables import Table


def loss_report(own: Estimate, swapped: Estimate) -> tuple[Table, dict[str, Any]]:
    gain = swapped - own
    rows = [
        ["own", f"{own.value:.4f}", "", ""],
        ["another episode's", f"{swapped.value:.4f}", *_change(gain)],
    ]
    notes = ["The loss is in nats a token.", bootstrap_note("whole episodes")]
    record = estimates_json({"nll": own, "nll_swapped": swapped, "nll_gain": gain})
    table = Table(["Images", "Loss", "Gain from own", "p"], rows, notes)
    return table, {**record, "p_values": {"nll_gain": gain.p_value}}


def mrr_report(own: Estimate, falls: Scores) -> tuple[Table, dict[str, Any]]:
    rows = [["nothing", f"{own.value:.4f}", "", ""]]
    rows += [[name, f"{own.value - f.value:.4f}", *_change(f)] for name, f in falls.items()]
    named = {f"mrr_fall_{name}": fall for name, fall in falls.items()}
    record = estimates_json({"mrr": own, **named})
    table = Table(["Swapped", "MRR", "Fall", "p"], rows, [bootstrap_note("whole dialogs")])
    return table, {**record, "p_values": {name: fall.p_value for name, fall in named.items()}}


def _change(change: Estimate) -> list[str]:
    if change.margin is None:
        return [f"{change.value:+.4f}", ""]
    return [f"{change.value:+.4f} ±{change.margin:.4f}", f"{change.p_value:.3f}"]
