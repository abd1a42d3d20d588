"""Terms that give VisDial's popular answers weights of their own.

Any other option is there because it answered a question much like this one, so that a generator
finds it likely says little. A popular answer is offered in every round, and its likelihood counts.
"""

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.scoring.scorer import Candidates, Scorer, register_scorer

# The 30 options that are in every round of VisDial 1.0's test file.
POPULAR = (
    *("yes", "yes it is", "yes, it is", "no", "nope", "no people", "not really", "maybe"),
    *("not that i can see", "i think so", "i don't think so", "not sure", "can't tell"),
    *("i can't tell", "i cannot tell", "0", "1", "2", "3", "4", "day", "daytime"),
    *("black", "blue", "brown", "green", "grey", "red", "silver", "white"),
)


@register_scorer("popular")
class Popular(Scorer):
    def score(self, candidates: Candidates) -> list[float]:
        return [reply in POPULAR for reply in candidates.replies]


class IfPopular(Popular):
    """An earlier term once more, for the popular answers alone."""

    term: str

    def score(self, candidates: Candidates) -> list[float]:
        if self.term not in candidates.terms:
            raise InputError(f"The term popular_{self.term} needs --{self.term}.")
        pairs = zip(super().score(candidates), candidates.terms[self.term], strict=True)
        return [popular * term for popular, term in pairs]


@register_scorer("popular_forward")
class PopularForward(IfPopular):
    term = "forward"


@register_scorer("popular_dualvd")
class PopularDualVD(IfPopular):
    term = "dualvd"
