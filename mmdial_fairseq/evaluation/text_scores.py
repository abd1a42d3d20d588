"""The paper's automatic metrics, for comparing systems."""

from collections.abc import Mapping

import numpy as np

from mmdial_fairseq.evaluation.predictions import Output
from mmdial_fairseq.metrics.bootstrap import Scores
from mmdial_fairseq.metrics.text import CandidateMetrics

BASELINE = "(repeat last turn)"


def score_systems(systems: Mapping[str, Output], *, pretokenized: bool) -> dict[str, Scores]:
    """Paired estimates for each system, and for `BASELINE` if the first one has contexts."""
    first = next(iter(systems.values()))
    texts = {name: [reply.text for reply in output.replies] for name, output in systems.items()}
    if any(reply.context for reply in first.replies):
        texts[BASELINE] = [reply.context[-1] if reply.context else "" for reply in first.replies]

    candidates = CandidateMetrics(
        [text for replies in texts.values() for text in replies],
        [reply.reference for reply in first.replies] * len(texts),
        pretokenized=pretokenized,
    )
    rows = np.arange(len(texts) * len(first.replies)).reshape(len(texts), -1)
    return {name: candidates.estimate(rows[n], first.episodes) for n, name in enumerate(texts)}
