"""`--task openvidial`: generate the next turn of a dialog in which every turn has an image."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from fairseq.tasks import register_task
from omegaconf import DictConfig
from torch import Tensor

from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.data.captions import ReadCaptions, has_captions, read_captions
from mmdial_fairseq.data.features import FeatureFile
from mmdial_fairseq.data.manifest import Manifest
from mmdial_fairseq.data.openvidial.directory import (
    TASK,
    by_position,
    load_turns,
    open_directory,
    turn_rows,
)
from mmdial_fairseq.data.openvidial.examples import Episodes
from mmdial_fairseq.data.openvidial.replies import InteractiveDataset, encode_context
from mmdial_fairseq.data.openvidial.speakers import (
    commonest,
    load_speakers,
    speaker_keys,
    split_names,
)
from mmdial_fairseq.data.openvidial.turns import TurnImages, Turns
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.models.base import option
from mmdial_fairseq.scoring.reranking import Reranker
from mmdial_fairseq.tasks.replies import ReplyConfig, ReplyTask

logger = logging.getLogger(__name__)


@dataclass
class OpenViDialConfig(ReplyConfig):
    predict_first_turn: bool | None = option(
        None, "also predict each episode's first turn, from its image alone"
    )
    reply_as: str | None = option(
        None, "only the turns of NAME[,NAME] are replies (default: the checkpoint's; '' for all)"
    )
    ignore_speakers: bool | None = option(None, "do not tell the model who speaks")


@register_task(TASK, dataclass=OpenViDialConfig)
class OpenViDialTask(ReplyTask):
    name = TASK
    defaults: ClassVar = ReplyTask.defaults | {
        "max_src_sent": 5,
        "max_obj": 20,
        "predict_first_turn": False,
        "reply_as": "",
        "ignore_speakers": False,
    }

    def _begin_training(self, run: DictConfig) -> None:
        super()._begin_training(run)
        if self.start and self.start.fine_tuning:  # these two are about the earlier corpus
            self.cfg.reply_as = self.cfg.reply_as or ""
            self.cfg.ignore_speakers = bool(self.cfg.ignore_speakers)

    def open_data(self) -> Manifest:
        return open_directory(Path(self.cfg.data))

    def describe_data(self) -> Metadata:
        """A resumed run keeps its speakers. Fine-tuning takes DATA's, if that has any."""
        metadata, saved = super().describe_data(), self.inputs.saved
        if regions := metadata.extractors.get("objects"):
            metadata = replace(metadata, extractors={**metadata.extractors, "captions": regions})
        known = saved.extra.get("speakers") if saved else None
        resuming = self.start and not self.start.fine_tuning
        names = load_speakers(self.inputs.manifest, self.train_split)
        if names and not (resuming or self.cfg.ignore_speakers):
            known = commonest(names)
        return metadata if known is None else replace(metadata, extra={"speakers": known})

    def turns(self, split: str) -> Turns:
        return load_turns(self.inputs.manifest, split)

    def stores(self, split: str, files: Mapping[str, FeatureFile], turns: Turns) -> Any:
        return by_position(self.inputs.manifest, split, files, turns)

    def captions(self, split: str, turns: Turns) -> tuple[ReadCaptions, np.ndarray]:
        sets = self.inputs.manifest.split(split).features
        file = sets.get(self.inputs.setting("feature_set"), {}).get("objects")
        if file:
            file.verify()
        if not (file and has_captions(file.path)):
            raise InputError(
                f"{self.cfg.data}: the objects of split '{split}' have no captions. Run `mmdial "
                "extract --captions`, and prepare again without --copy-features."
            )
        return partial(read_captions, file.path), turn_rows(file)[turns.ids]

    def episodes(self, turns: Turns, images: TurnImages, *, training: bool = False) -> Episodes:
        if (names := split_names(self.inputs.setting("reply_as"))) and turns.speakers is not None:
            own = np.isin(turns.speakers, speaker_keys(names))
            turns = replace(turns, replies=np.flatnonzero(own))
        if self.inputs.setting("ignore_speakers"):
            turns = replace(turns, speakers=None)
        episodes = super().episodes(turns, images, training=training)
        return replace(episodes, first_turns=self.inputs.setting("predict_first_turn"))

    def load_dataset(self, split: str, **_: Any) -> None:
        if flag := self.inputs.setting("reply_as"):
            self._require_speakers(split, flag)
        super().load_dataset(split)
        if not len(self.datasets[split]):
            raise InputError(
                f"{self.cfg.data}: no episode of '{split}' has a second turn"
                f"{flag and f' by {flag}'}, so there is nothing to reply to. To predict first "
                "turns from their images, add --predict-first-turn."
            )

    def _require_speakers(self, split: str, flag: str) -> None:
        """A name may be missing from a small split, but one that train lacks too is a slip."""
        manifest = self.inputs.manifest
        if not (names := load_speakers(manifest, split)):
            raise InputError(
                f"--reply-as {flag}: split '{split}' has no speakers. Prepare it with "
                f"{split}.speakers.txt, or give --reply-as ''."
            )
        if "train" in manifest.splits:
            names = [*names, *(load_speakers(manifest, "train") or ())]
        wanted = split_names(flag)
        known = np.isin(speaker_keys(wanted), speaker_keys(list(set(names))))
        if not (known[-1] or (len(known) > 1 and known[:-1].all())):
            raise InputError(
                f"--reply-as: no one in '{split}' is called {wanted[known.argmin()]}. The "
                f"commonest speakers are {', '.join(commonest(names, 1)[:10])}."
            )

    def origin(self, search: object, reranker: Reranker | None, turns: Turns) -> dict[str, str]:
        origin = super().origin(search, reranker, turns)
        if flag := self.inputs.setting("reply_as"):
            logger.info(f"replies are those of --reply-as {flag}")
        return {**origin, "reply_as": flag} if flag else origin

    @property
    def replier(self) -> str | None:
        """Who replies where no data says: the one speaker of --reply-as."""
        names = split_names(self.inputs.setting("reply_as"))
        return names[0] if len(names) == 1 else None

    # fairseq-interactive

    def get_interactive_tokens_and_lengths(
        self, lines: list[str], encode_fn: Any
    ) -> tuple[list[Any], list[int]]:
        return [encode_context(line, self.tokenizer) for line in lines], []

    def build_dataset_for_inference(
        self, src_tokens: list[Any], src_lengths: list[int], constraints: Tensor | None = None
    ) -> InteractiveDataset:
        if self.run is None:
            raise InputError("`from_pretrained` cannot read a dialog. Use mmdial_fairseq.load.")
        turns, positions = InteractiveDataset.layout(src_tokens, self.tokenizer)
        speakers = np.zeros(len(turns), np.int64)
        speakers[positions] = speaker_keys([self.replier or ""])
        episodes = self.episodes(replace(turns, speakers=speakers), TurnImages({}, 0))
        return InteractiveDataset(episodes.replies(positions), constraints)
