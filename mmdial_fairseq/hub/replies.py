"""Replying to turns, through the same dataset and generator as `fairseq-generate`."""

import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from itertools import batched
from typing import Any

import numpy as np
import torch
from fairseq.dataclass.configs import GenerationConfig

from mmdial_fairseq.data.dataset import on_device_of
from mmdial_fairseq.data.openvidial.replies import InteractiveDataset
from mmdial_fairseq.data.openvidial.speakers import speaker_keys
from mmdial_fairseq.data.visdial.dialogs import as_question
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.hub.images import Extractors
from mmdial_fairseq.hub.messages import Conversation, ImageLike, Reply, Turn, Turns, are_texts
from mmdial_fairseq.hub.scenes import scorer_images, turn_images
from mmdial_fairseq.runtime.precision import device_of
from mmdial_fairseq.scoring.hypothesis import Hypothesis
from mmdial_fairseq.scoring.options import OptionScorer
from mmdial_fairseq.scoring.reranking import Contexts, RerankedSearch, list_size
from mmdial_fairseq.text.tokenizers import MAX_TURN_TOKENS

_NEED_DATA = ("score_reference", "prefix_size", "constraints")
SEARCH_FLAGS = tuple(f.name for f in fields(GenerationConfig) if f.name not in _NEED_DATA)


@dataclass(frozen=True)
class _Typed:
    texts: list[str]

    def text(self, position: int) -> str:
        return self.texts[position]


class Replier:
    captioned = False  # whether a conversation's first turn is its image's caption

    def __init__(
        self, models: Sequence[Any], task: Any, extractors: Extractors, search: Mapping[str, Any]
    ) -> None:
        self.models, self.task, self._extractors = models, task, extractors
        self._flags = dict(search)
        seed = self._flags.pop("seed", None)
        self._seeds = None if seed is None else random.Random(seed)
        if self.writes or search:
            self._search({})  # so that a bad flag is refused now
        self.reranker = task.build_reranker()

    @property
    def writes(self) -> bool:
        return True

    @property
    def speakers(self) -> list[str] | None:
        """The names that the model has learnt, or None if it was never told who speaks."""
        return self.models[0].metadata.extra.get("speakers")

    def reply(
        self, turns: Turns, image: ImageLike = None, speaker: str | None = None, **settings: Any
    ) -> Reply:
        """What `speaker` says after `turns` while `image` is seen. See `reply_batch` for more."""
        return self.reply_batch([Conversation(turns, image, speaker)], **settings)[0]

    def reply_batch(
        self,
        conversations: Sequence[Conversation],
        batch_size: int = 64,
        *,
        prefix: str = "",
        seed: int | None = None,
        **flags: Any,
    ) -> list[Reply]:
        """Each reply begins with `prefix`. Search `flags` overrule those given to `load`."""
        (search, size), replies = self._search(flags), []
        opening = self.task.tokenizer.to_ids([prefix])[0][:-1]
        if len(opening) > search.max_len_b and not search.max_len_a:
            raise InputError(f"The prefix has {len(opening):,} tokens. Raise max_len_b to that.")
        with self._seeded(seed):
            for batch in batched(conversations, batch_size, strict=False):
                contexts = self._contexts(batch)
                sample = on_device_of(self.models[0], contexts.dataset.collater(range(len(batch))))
                forced = sample["id"].new_tensor([opening] * len(batch)) if opening else None
                reranked = RerankedSearch(search, size, self.reranker, contexts)
                lists = self.task.inference_step(
                    reranked, self.models, sample, prefix_tokens=forced
                )
                replies += [Reply([result["hypothesis"] for result in each]) for each in lists]
        return replies

    def score(
        self, turns: Turns, reply: str, image: ImageLike = None, speaker: str | None = None
    ) -> float:
        """The `score` that this reply would have among the hypotheses."""
        return self.score_all(turns, [reply], image, speaker)[0].score

    def score_all(
        self,
        turns: Turns,
        replies: Sequence[str],
        image: ImageLike = None,
        speaker: str | None = None,
    ) -> list[Hypothesis]:
        """Each of several replies with its terms, in the order given."""
        if not (are_texts(replies) and len(replies)):
            raise InputError(f"{replies!r:.60} is not a list of one or more replies.")
        flags = GenerationConfig(**self._flags)
        lenpen = 0 if flags.unnormalized else flags.lenpen
        return self._scored([Conversation(turns, image, speaker)], [replies], lenpen)[0]

    def _scored(
        self, conversations: Sequence[Conversation], options: Sequence[Sequence[str]], lenpen: float
    ) -> list[list[Hypothesis]]:
        forward, contexts = self.task.forward_term(self.models), self._contexts(conversations)
        with self.task.precision.autocast(self.models[0]):
            scorer = OptionScorer(forward, self.reranker, contexts, lenpen)
            return scorer.score(range(len(options)), options)

    def _search(self, changes: Mapping[str, Any]) -> tuple[Any, int]:
        """The search, and how many of its results are reranked."""
        if not self.writes:
            names = ", ".join(self._flags | dict(changes)) or "call to write"
            raise InputError(f"A DualVD only ranks, and takes no {names}.")
        if unknown := sorted(changes.keys() - set(SEARCH_FLAGS)):
            raise InputError(f"A search takes no {', '.join(unknown)} here.")
        kept = self._flags
        if changes.get("sampling") is False:
            kept = {name: value for name, value in kept.items() if not name.startswith("sampling")}
        flags = GenerationConfig(**{**kept, **changes})
        return self.task.build_search(self.models, flags), list_size(self.task.cfg.mi_nbest, flags)

    @contextmanager
    def _seeded(self, seed: int | None) -> Iterator[None]:
        """With a seed, here or from `load`, the caller's random numbers are left alone."""
        seed = self._seeds.getrandbits(63) if seed is None and self._seeds else seed
        device = device_of(self.models[0])
        with torch.random.fork_rng([device] * (device.type == "cuda"), enabled=seed is not None):
            if seed is not None:
                (torch.cuda if device.type == "cuda" else torch.default_generator).manual_seed(seed)
            yield

    def _contexts(self, conversations: Sequence[Conversation]) -> Contexts:
        tokenizer, episodes = self.task.tokenizer, list(map(self._episode, conversations))
        ids = [tokenizer.to_ids([turn.text for turn in episode[:-1]]) for episode in episodes]
        if (longest := max((len(x) for each in ids for x in each), default=0)) > MAX_TURN_TOKENS:
            raise InputError(f"A turn has {longest:,} tokens; the limit is {MAX_TURN_TOKENS:,}.")
        turns, positions = InteractiveDataset.layout(ids, tokenizer)
        said = [turn for episode in episodes for turn in episode]
        turns = replace(
            turns,
            original=_Typed([turn.text for turn in said]),
            speakers=speaker_keys([turn.speaker or "" for turn in said]),
            captioned=self.captioned,
        )
        pictures = [turn.image for turn in said]
        latest = [pictures[p] if p in positions else None for p in range(len(said))]
        rows = np.arange(len(said))
        if self.captioned:  # one image for all of an episode's turns
            pictures = latest = [episode[-1].image for episode in episodes]
            rows = turns.episode
        generators = self.models if self.writes else []
        images = turn_images(self._extractors, self.task, generators, pictures, rows)
        groups = [[model] for model in self.reranker.models] + [self.models] * (not self.writes)
        return Contexts(
            self.task.episodes(turns, images).replies(positions),
            {g[0]: scorer_images(self._extractors, self.task, g, latest, rows) for g in groups},
        )

    def _episode(self, conversation: Conversation) -> list[Turn]:
        """The turns that are read, so that no older image is extracted, and the reply's own."""
        if isinstance(conversation, list | str):  # its second turn would pass for the image
            raise InputError(f"{conversation!r:.60} is not a Conversation(turns, image).")
        said, image, speaker = Conversation(*conversation)
        turns = list(map(_turn, [said] if isinstance(said, str | Turn) else said))
        if self.captioned:
            if len(turns) % 2 or not turns:
                raise InputError(
                    "A VisDial conversation is the caption, each earlier question and its answer, "
                    "and then the question."
                )
            asked = [Turn(as_question(t.text)) if n % 2 else t for n, t in enumerate(turns)]
            return [*asked, Turn("", image)]
        recent = turns[-self.task.inputs.setting("max_src_sent") :]  # 0 means all, here too
        return [*recent, _turn(("", image, speaker or self.task.replier))]


def _turn(given: object) -> Turn:
    parts = given if isinstance(given, tuple | list) else [given]
    turn = Turn(*parts) if len(parts) in (1, 2, 3) else None
    if not (turn and isinstance(turn.text, str) and isinstance(turn.speaker, str | None)):
        raise InputError(
            f"{given!r:.60} is not a turn. Give a string, or Turn(text, image, speaker)."
        )
    return turn
