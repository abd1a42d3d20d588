"""fairseq's batch iterator, made to drop no sample and to obey `--num-shards`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from omegaconf import DictConfig

from mmdial_fairseq.compat.commands import Mode
from mmdial_fairseq.errors import InputError

_GENERATION_BATCH = 64  # where only --max-tokens limits it, which would allow over a thousand


@dataclass
class Batching:
    generating: bool = False
    shard: int = 0
    shards: int = 1
    # fairseq-train reads all of valid before its first update, which can be 100 GB.
    dry_run: bool = False

    @classmethod
    def of(cls, mode: Mode, run: DictConfig | None) -> Batching:
        if run is None or mode is not Mode.GENERATE:
            return cls(generating=mode is Mode.GENERATE, dry_run=run is not None)
        ranks = run.distributed_training
        if ranks.distributed_world_size > 1:  # the only way that fairseq-generate itself knows
            return cls(True, ranks.distributed_rank, ranks.distributed_world_size)
        return cls(True, run.dataset.shard_id, run.dataset.num_shards)

    def shard_path(self, path: Path) -> Path:
        return path.with_suffix(f".shard{self.shard}{path.suffix}") if self.shards > 1 else path

    def options(self, given: dict[str, Any], training: bool) -> dict[str, Any]:
        """The arguments for `get_batch_iterator`."""
        options = {**given, "required_batch_size_multiple": 1}  # or the last batch is dropped
        if self.dry_run and not training:
            options["disable_iterator_cache"] = True
        if self.generating:
            size = given.get("max_sentences") or _GENERATION_BATCH
            options |= {"max_sentences": size, "num_shards": 1, "shard_id": 0}
        return options

    def select(self, indices: np.ndarray, training: bool = False) -> np.ndarray:
        """The samples to batch."""
        if self.dry_run and not training:
            return indices[:1]
        if not 0 <= self.shard < self.shards <= max(len(indices), 1):
            raise InputError(
                f"--shard-id {self.shard} must be below --num-shards {self.shards}, which cannot "
                f"exceed the {len(indices)} samples."
            )
        return indices[self.shard :: self.shards]
