"""What `mmdial prepare visdial` is asked for."""

from dataclasses import dataclass
from pathlib import Path

from mmdial_fairseq.data.manifest import DEFAULT_SET


@dataclass(frozen=True)
class Request:
    """The arguments of `mmdial prepare visdial`, which documents them."""

    dialogs: Path
    data: Path
    split: str
    features: Path | None = None
    captions: Path | None = None
    dense: Path | None = None
    glove: Path | None = None
    elmo: Path | None = None
    feature_set: str = DEFAULT_SET
    copy_features: bool = False
    tokenizer_from: Path | None = None
    min_count: int = 5
    options: int | None = None
    seed: int | None = None
    overwrite: bool = False
