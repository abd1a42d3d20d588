"""A candidate reply with its scores, as N-best files and the Python API have it."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Hypothesis:
    """Scores are mean natural log-probabilities per token, or None for a scorer left out."""

    text: str
    score: float  # the weighted sum of the terms below
    forward: float
    backward: float | None
    visual: float | list[float] | None  # a list where there are several discriminators
    own: Mapping[str, float] = field(default_factory=dict)  # each of --mi-terms, by name

    @property
    def terms(self) -> dict[str, float | None]:
        """By name, in the order of `--mi-weights`."""
        terms = {"forward": self.forward, "backward": self.backward}
        if isinstance(self.visual, list):
            terms |= {f"visual {n}": term for n, term in enumerate(self.visual, 1)}
        else:
            terms["visual"] = self.visual
        return {**terms, **self.own}
