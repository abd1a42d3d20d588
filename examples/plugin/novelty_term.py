"""A new term for MI: the share of a reply's words that its context does not have.

fairseq-generate DATA --user-dir examples/plugin ... --mi-terms novelty --mi-weights 0.8,0,0,0.2
"""

from mmdial_fairseq.scoring.scorer import Candidates, Scorer, register_scorer


@register_scorer("novelty")
class Novelty(Scorer):
    def score(self, candidates: Candidates) -> list[float]:
        return [novelty(" ".join(turns).split(), reply.split()) for turns, reply in candidates]


def novelty(context: list[str], reply: list[str]) -> float:
    return sum(word not in context for word in reply) / max(1, len(reply))
