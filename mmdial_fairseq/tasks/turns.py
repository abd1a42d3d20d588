"""The base of the tasks that read an OpenViDial directory: its text, tokenizer and features."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from fairseq.data import Dictionary

from mmdial_fairseq.data.dictionary import ContextDictionary
from mmdial_fairseq.data.features import FeatureStore
from mmdial_fairseq.data.manifest import Manifest
from mmdial_fairseq.data.openvidial.dataset import Sight
from mmdial_fairseq.data.openvidial.directory import by_position, open_directory
from mmdial_fairseq.data.openvidial.replies import ReplyDataset, Window
from mmdial_fairseq.data.openvidial.tokenizer import JoinedPieces, Tokenizer
from mmdial_fairseq.data.openvidial.turns import Turns
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.models.base import DialogModel
from mmdial_fairseq.tasks.base import DialogTask
from mmdial_fairseq.tasks.openvidial_config import OpenViDialConfig


class TurnTask(DialogTask):
    defaults: ClassVar[dict[str, Any]] = {
        **DialogTask.defaults,
        "max_src_sent": 5,
        "max_obj": 20,
        "predict_first_turn": False,
    }

    def __init__(self, cfg: OpenViDialConfig, **kwargs: Any) -> None:
        super().__init__(cfg, **kwargs)
        for name, least in {"max_src_sent": 0, "max_obj": 1, "negatives": 1, "mi_nbest": 1}.items():
            if getattr(cfg, name) is not None and getattr(cfg, name) < least:
                raise InputError(f"--{name.replace('_', '-')} must be {least} or more.")

    @cached_property
    def manifest(self) -> Manifest:
        return open_directory(Path(self.cfg.data))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer.of(self.vocabulary)

    @cached_property
    def source_dictionary(self) -> Dictionary:
        return ContextDictionary(self.vocabulary.symbols)

    def build_bpe(self, args: Any) -> Any:
        """DATA's own tokenizer, so that no --bpe flag is needed."""
        joined = self.cfg.post_process == self.vocabulary.tokenizer == "sentencepiece"
        return JoinedPieces(self.vocabulary) if joined else self.tokenizer

    def uses(self, model: DialogModel, setting: str) -> bool:
        return "objects" in model.needs if setting == "max_obj" else super().uses(model, setting)

    def max_objects_of(self, model: DialogModel) -> int:
        return self.cfg.max_obj or model.card.settings["max_obj"]

    def stores(self, split: str, turns: Turns, *models: DialogModel) -> dict[str, FeatureStore]:
        """The split's features, by turn position, for these models or else the task's."""
        return by_position(self.manifest, split, self.feature_files(split, *models), turns)

    def reply_dataset(
        self,
        turns: Turns,
        positions: np.ndarray,
        stores: Mapping[str, FeatureStore],
        scorer_sights: Sequence[Sight] = (),
        seed: int | None = None,
    ) -> ReplyDataset:
        """The replies at `positions`, with what the task's models and each discriminator see."""
        sight = Sight(stores, self.setting("max_obj"))
        regions = sight.read(positions[:0])["objects"].size(1) if "objects" in stores else 0
        room = min(model.max_positions()[0] for model in self.models)
        window = Window(self.setting("max_src_sent"), room, regions)
        return ReplyDataset(turns, positions, window, sight, scorer_sights=scorer_sights, seed=seed)
