"""The page that raters fill in, and the tables of what they said."""

from collections.abc import Iterable, Mapping
from itertools import combinations
from pathlib import Path
from typing import Any

from mmdial_fairseq.evaluation.study import ASPECTS, SCALE, VERDICTS, Results, Study
from mmdial_fairseq.metrics.bootstrap import Difference, Scores
from mmdial_fairseq.reports import comparison
from mmdial_fairseq.reports.page import write_page
from mmdial_fairseq.reports.tables import Table

HEADINGS = {
    **{verdict: f"{verdict.title()} %" for verdict in VERDICTS},
    **{aspect: f"{aspect.title()}\nYes %" for aspect in ASPECTS},
}


def write_study(path: Path, study: Study, scenes: Iterable[object]) -> None:
    """Nothing on the page names a system or gives the true reply."""
    write_page(
        path,
        "study.html",
        title="Rate these replies",
        study=study.fingerprint,
        aspects=ASPECTS,
        scale=SCALE,
        items=[{"scene": s, "texts": i.texts} for s, i in zip(scenes, study.items, strict=True)],
    )


def results_tables(results: Results) -> list[Table]:
    """Table 3 with intervals, then a paired test of the share of Yes for every two systems."""
    keys = list(next(iter(results.shares.values())))
    shares = [
        [name, *(comparison.estimate_cell(scores[key], 1, scale=100) for key in keys)]
        for name, scores in results.shares.items()
    ]
    tests = [
        [f"{a} - {b}", *(comparison.difference_cell(d, 1, scale=100) for d in differences.values())]
        for (a, b), differences in _differences(results.shares).items()
    ]
    notes = [
        f"Raters: {results.raters}. Ratings of each system: {results.judged:,}. Left out because "
        f"a reply beside them was not rated: {results.incomplete:,}.",
        comparison.bootstrap_note(f"{results.episodes:,} episodes"),
    ]
    header = ["System", *(HEADINGS[key] for key in keys)]
    if not tests:
        return [Table(header, shares, notes)]
    tested = ["Difference", *(HEADINGS[key] for key in _tested(keys))]
    return [Table(header, shares), Table(tested, tests, notes)]


def results_json(results: Results) -> dict[str, Any]:
    return {
        "raters": results.raters,
        "ratings": results.judged,
        "left_out": results.incomplete,
        "systems": [
            {"system": name, **comparison.estimates_json(scores)}
            for name, scores in results.shares.items()
        ],
        "differences": [
            {"system": a, "minus": b, **comparison.differences_json(differences)}
            for (a, b), differences in _differences(results.shares).items()
        ],
    }


def _differences(shares: Mapping[str, Scores]) -> dict[tuple[str, str], dict[str, Difference]]:
    return {
        (a, b): {key: shares[a][key] - shares[b][key] for key in _tested(shares[a])}
        for b, a in combinations(shares, 2)
    }


def _tested(keys: Iterable[str]) -> list[str]:
    return [key for key in keys if key == "yes" or key in ASPECTS]
