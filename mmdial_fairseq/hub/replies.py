"""Replying to turns, through the same dataset and generator as `fairseq-generate`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from fairseq.dataclass.configs import GenerationConfig

from mmdial_fairseq.data.dataset import on_device_of
from mmdial_fairseq.data.features import MAX_REGIONS, FeatureArray, require_float16_range
from mmdial_fairseq.data.openvidial.replies import InteractiveDataset
from mmdial_fairseq.data.openvidial.turns import TurnImages
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.hub.images import Extractors
from mmdial_fairseq.hub.messages import Conversation, ImageLike, Reply, Turn
from mmdial_fairseq.scoring.reranking import Contexts, RerankedSearch, list_size
from mmdial_fairseq.text.tokenizers import MAX_TURN_TOKENS


class Replier:
    def __init__(
        self, models: Sequence[Any], task: Any, extractors: Extractors, search: GenerationConfig
    ) -> None:
        self.models, self.task, self._extractors = models, task, extractors
        self._search = task.build_search(models, search)
        self._reranker, self._size = task.build_reranker(), list_size(task.cfg.mi_nbest, search)

    def reply(self, turns: Sequence[str | tuple[str, ImageLike]], image: ImageLike = None) -> Reply:
        """The next turn after `turns`, oldest first, made while `image` is seen."""
        return self.reply_batch([Conversation(turns, image)])[0]

    def reply_batch(
        self, conversations: Sequence[Conversation], batch_size: int = 64
    ) -> list[Reply]:
        return [
            reply
            for start in range(0, len(conversations), batch_size)
            for reply in self._reply(conversations[start : start + batch_size])
        ]

    def _reply(self, conversations: Sequence[Conversation]) -> list[Reply]:
        tokenizer = self.task.tokenizer
        contexts, everything, latest = [], [], []  # the images: by turn position
        for conversation in conversations:
            if isinstance(conversation, list | str):  # its second turn would pass for the image
                raise InputError(f"{conversation!r:.60} is not a Conversation(turns, image).")
            said, image = conversation
            context = self._context(said)
            contexts.append(tokenizer.to_ids([turn.text for turn in context]))
            if (longest := max(map(len, contexts[-1]), default=0)) > MAX_TURN_TOKENS:
                raise InputError(
                    f"A turn has {longest:,} tokens; the limit is {MAX_TURN_TOKENS:,}."
                )
            everything += [*(turn.image for turn in context), image]
            latest += [*[None] * len(context), image]
        turns, positions = InteractiveDataset.layout(contexts, tokenizer)
        episodes = self.task.episodes(turns, self._images(everything, self.models))
        dataset = episodes.replies(positions)
        images = {model: self._images(latest, [model]) for model in self._reranker.models}
        search = RerankedSearch(self._search, self._size, self._reranker, Contexts(dataset, images))
        batch = on_device_of(self.models[0], dataset.collater(range(len(dataset))))
        lists = self.task.inference_step(search, self.models, batch)
        return [Reply([result["hypothesis"] for result in each]) for each in lists]

    def _context(self, turns: Sequence[str | tuple[str, ImageLike]]) -> list[Turn]:
        """The turns that the model reads, so that no older image is extracted."""
        turns = [turns] if isinstance(turns, str | Turn) else list(turns)
        recent = turns[-self.task.inputs.setting("max_src_sent") :]  # 0 means all, here too
        return list(map(_turn, recent))

    def _images(self, images: list[ImageLike], models: Sequence[Any]) -> TurnImages:
        scenes = self._extractors.extract(images, models)
        stores = {}
        for model in models:
            for name, width in model.metadata.widths.items():
                # A fixed number of regions, or the room for context would depend on the batch.
                regions = () if name == "features" else (self._regions(model, name),)
                values = np.zeros((len(scenes), *regions, width), np.float32)
                for row, scene in zip(values, scenes, strict=True):
                    if scene:
                        _fill(row, name, np.asarray(scene[name], np.float32))
                stores[name] = FeatureArray(values)
        return TurnImages(stores, self.task.inputs.setting("max_obj", *models))

    def _regions(self, model: Any, name: str) -> int:
        wanted = self.task.inputs.setting("max_obj", model)
        return min(wanted, model.metadata.extractors[name].get("max_objects", MAX_REGIONS))


def _turn(given: object) -> Turn:
    parts = given if isinstance(given, tuple | list) else [given]
    if len(parts) not in (1, 2) or not isinstance(parts[0], str):
        raise InputError(f"{given!r:.60} is not a turn. Give a string, or Turn(text, image).")
    return Turn(*parts)


def _fill(row: np.ndarray, name: str, given: np.ndarray) -> None:
    if given.ndim != row.ndim or given.shape[-1] != row.shape[-1]:
        expected = f"({'regions, ' * (row.ndim - 1)}{row.shape[-1]})"
        raise InputError(f"The image's {name} have shape {given.shape}, not {expected}.")
    require_float16_range(given, f"The image's {name}")
    row[: len(given)] = given[: len(row)]
