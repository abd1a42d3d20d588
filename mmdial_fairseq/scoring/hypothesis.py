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
        visual = self.visual if isinstance(self.visual, list) else [self.visual]
        named = dict(zip(visual_names(len(visual)), visual, strict=True))
        return {"forward": self.forward, "backward": self.backward, **named, **self.own}


def visual_names(count: int) -> list[str]:
    return ["visual"] if count == 1 else [f"visual {n + 1}" for n in range(count)]
