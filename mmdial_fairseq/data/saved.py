"""What a checkpoint says of itself, read without building its model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmdial_fairseq.compat.checkpoints import peek_checkpoint
from mmdial_fairseq.data.card import Card


@dataclass(frozen=True)
class Saved:
    path: str
    card: Card
    model_flags: dict[str, Any]

    @classmethod
    def read(cls, path: str | Path) -> Saved:
        state = peek_checkpoint(path)
        card = Card.from_state(state.get("task_state"), path)
        return cls(str(path), card, state["cfg"]["model"])

    @property
    def arch(self) -> str:
        return self.model_flags["_name"]
