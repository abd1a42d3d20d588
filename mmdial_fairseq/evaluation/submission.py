"""The VisDial challenge's submission file: writing ours, and scoring anyone's."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from mmdial_fairseq.data.visdial.dialogs import UNKNOWN, Dialogs
from mmdial_fairseq.metrics.bootstrap import Score
from mmdial_fairseq.metrics.ranking import bootstrap_rounds, round_metrics
from mmdial_fairseq.prepare.visdial.annotations import DIGEST, round_digests
from mmdial_fairseq.writing import atomic_file, require_replaceable

if TYPE_CHECKING:
    from mmdial_fairseq.scoring.ranking import Ranking

CHALLENGE_OPTIONS = 100


def write_submission(
    path: Path, dialogs: Dialogs, rankings: Iterable[Ranking], *, built_options: bool = False
) -> None:
    """One entry a line, written as it is ranked.

    Each entry says which options it ranks, unless they may be the challenge's: those never
    change, and its format has no such field.
    """
    for mark in ('[\n{"image_id": ', ', "ranks": ['):  # other programs lay theirs out otherwise
        require_replaceable(path, mark, "a submission that mmdial rank wrote")
    sizes = dialogs.options.lengths(dialogs.asked())
    digests = round_digests(dialogs) if built_options or (sizes != CHALLENGE_OPTIONS).any() else {}
    with atomic_file(path) as scratch, scratch.open("w") as file:
        for number, ranking in enumerate(rankings):
            ((image_id, round_id),) = dialogs.names(np.array([ranking.round]))
            entry = {"image_id": image_id, "round_id": round_id, "ranks": ranking.ranks.tolist()}
            if digests:
                entry[DIGEST] = digests[ranking.round]
            file.write((",\n" if number else "[\n") + json.dumps(entry))
        file.write("\n]\n")


def score_ranks(dialogs: Dialogs, ranks: NDArray[np.int64]) -> dict[str, Score]:
    """The metrics that the dialogs allow, from a row of ranks for each of `dialogs.asked()`.

    The intervals come from resampling whole dialogs.
    """
    asked = dialogs.asked()
    relevance, _ = dialogs.relevance.padded(asked, width=ranks.shape[1])
    by_round = round_metrics(ranks, dialogs.truth[asked], relevance)
    return bootstrap_rounds(by_round, dialogs.dialog_of(asked))


def round_counts(dialogs: Dialogs) -> dict[str, int]:
    """How many rounds stand behind the metrics."""
    relevance, _ = dialogs.relevance.padded(np.flatnonzero(dialogs.relevance.lengths()))
    relevant = relevance.any(axis=1)
    return {
        "rounds": int((dialogs.truth != UNKNOWN).sum()),
        "ndcg_rounds": int(relevant.sum()),
        "ndcg_left_out": int((~relevant).sum()),
    }
