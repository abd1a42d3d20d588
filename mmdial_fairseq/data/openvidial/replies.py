"""Replies with their contexts, for the generators."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NotRequired, TypedDict

import numpy as np
import torch
from torch import Tensor

from mmdial_fairseq.data.captions import CAPTION_TOKENS
from mmdial_fairseq.data.openvidial.turns import TurnDataset, TurnImages, Turns, concatenated
from mmdial_fairseq.text.terminal import stdin_line
from mmdial_fairseq.text.tokenizers import Tokenizer
from mmdial_fairseq.text.vocabulary import SEPARATOR

_MARKERS = 3  # at most: [CLS], and [EOI] or the reply's image and its [SEP]
_RUN = 4  # consecutive replies kept in one batch, so that they read their shared objects once


class Source(TypedDict):
    src_tokens: Tensor  # (B, S): the context's turns, oldest first
    src_lengths: Tensor  # (B,)
    images: dict[str, Tensor]  # (U, ...): each image of the batch once
    image_index: Tensor  # (B, 1 + J): the reply's image, then each turn's going back; or -1
    prev_output_tokens: Tensor  # (B, T)
    speakers: NotRequired[Tensor]  # (B, 1 + J), laid out as `image_index`; 0 for no one


class ReplyBatch(TypedDict):
    id: Tensor
    nsentences: int
    ntokens: int
    net_input: Source
    target: Tensor  # (B, T)


@dataclass(frozen=True)
class Window:
    """How much of an episode a reply sees."""

    max_turns: int  # 0 for as many as fit
    max_positions: int  # the encoder's
    regions: int = 0  # positions that each image takes


class ReplyDataset(TurnDataset):
    def __init__(
        self,
        turns: Turns,
        positions: np.ndarray,
        window: Window,
        images: TurnImages,
        *,
        seed: int | None = None,
    ) -> None:
        """`positions` are the replies'. With a `seed`, samples of one length are shuffled."""
        super().__init__(turns, positions, turns.lengths(positions))
        self.window, self.images, self.seed = window, images, seed
        # A caption stays in every context, and its image is read once.
        opening, regions = turns.opening[positions], 0 if turns.captioned else window.regions
        self.described = "captions" in images.stores
        taken = _MARKERS + window.regions + CAPTION_TOKENS * self.described
        room = max(2, window.max_positions - taken)
        self.caption_sizes = np.minimum(turns.lengths(opening), room // 2) * turns.captioned
        self.room = room - self.caption_sizes
        filled = turns.offsets + regions * np.arange(len(turns) + 1)
        first = np.searchsorted(filled, filled[positions] - self.room)
        if window.max_turns:
            first = np.maximum(first, positions - window.max_turns)
        # A last turn that is too long by itself stays, and loses its beginning.
        self.first = np.maximum(np.minimum(first, positions - 1), opening + turns.captioned)
        self.context_sizes = filled[positions] - filled[self.first] + self.caption_sizes

    def ordered_indices(self) -> np.ndarray:
        """By the size of the context, so that attention has little padding."""
        return self._ordered(self.context_sizes, _RUN if self.window.regions else 1)

    def _ordered(self, sizes: np.ndarray, run: int) -> np.ndarray:
        starts = np.arange(0, len(self), run)
        if self.seed is not None:
            np.random.default_rng(self.seed).shuffle(starts)
        sizes = np.maximum.reduceat(sizes, np.arange(0, len(self), run))
        starts = starts[np.argsort(sizes[starts // run], kind="stable")]
        indices = (starts[:, None] + np.arange(run)).ravel()
        return indices[indices < len(self)]

    def batch(self, indices: np.ndarray) -> ReplyBatch:
        seen = pictured = self.seen(indices)
        if self.turns.captioned:
            pictured = np.full_like(seen, -1)
            pictured[:, 0] = self.turns.opening[seen[:, 0]]
        shown = np.unique(pictured[pictured >= 0])
        image_index = np.where(pictured >= 0, np.searchsorted(shown, pictured), -1)
        source, target = self.texts(indices)
        pad, start = self.turns.tokenizer.pad, self.turns.tokenizer.start
        images = self.images.read(shown)
        if self.described:
            source = concatenated(images.pop("captions")[image_index[:, 0]], source, pad)
        shifted = torch.cat([torch.full_like(target[:, :1], start), target[:, :-1]], 1)
        net_input: Source = {
            "src_tokens": source,
            "src_lengths": (source != pad).sum(1),
            "images": images,
            "image_index": torch.from_numpy(image_index),
            "prev_output_tokens": shifted.masked_fill(target == pad, pad),
        }
        if self.turns.speakers is not None:
            net_input["speakers"] = torch.from_numpy(self.turns.speakers[seen] * (seen >= 0))
        return {
            "id": torch.from_numpy(indices),
            "nsentences": len(indices),
            "ntokens": int((target != pad).sum()),
            "net_input": net_input,
            "target": target,
        }

    def seen(self, indices: np.ndarray) -> np.ndarray:
        """(B, 1 + J): the target's position, then that of each turn going back; or -1."""
        reply, first, captioned = self.positions[indices], self.first[indices], self.turns.captioned
        seen = reply[:, None] - np.arange(1 + (reply - first).max() + captioned + self.described)
        seen[seen < first[:, None]] = -1
        if captioned:
            seen[np.arange(len(seen)), 1 + reply - first] = self.turns.opening[reply]
        return seen

    def context(self, index: int) -> list[int]:
        """The positions of the turns that a reply sees, oldest first."""
        reply = int(self.positions[index])
        caption = [int(self.turns.opening[reply])] * self.turns.captioned
        return [*caption, *range(self.first[index], reply)]

    def texts(self, indices: np.ndarray) -> tuple[Tensor, Tensor]:
        """The source and the target tokens."""
        turns, reply = self.turns, self.positions[indices]
        context = turns.joined(self.first[indices], reply, self.room[indices])
        if turns.captioned:
            opening = turns.opening[reply]
            caption = turns.joined(opening, opening + 1, self.caption_sizes[indices])
            context = concatenated(caption, context, turns.tokenizer.pad)
        return context, turns.joined(reply, reply + 1)

    def verbatim(self, indices: np.ndarray) -> tuple[Tensor, Tensor]:
        """`texts`, in ids that print as DATA has them."""
        tokenizer = self.turns.tokenizer
        said = [[*self.context(index), self.positions[index]] for index in indices]
        episodes = [[tokenizer.verbatim(self.turns.text(p)) for p in each] for each in said]
        turns = Turns.from_episodes(episodes, tokenizer)
        reply = np.cumsum(turns.episode_sizes) - 1
        return turns.joined(turns.opening[reply], reply), turns.joined(reply, reply + 1)


class TextOrderedReplies(ReplyDataset):
    """In NV's order, whatever the images. Beside a pretrained model, objects are cheap to read."""

    def ordered_indices(self) -> np.ndarray:
        offsets = self.turns.offsets
        return self._ordered(offsets[self.positions] - offsets[self.first] + self.caption_sizes, 1)


class EpisodeReplies(ReplyDataset):
    """For a model that reads an episode once for all of its replies."""

    def ordered_indices(self) -> np.ndarray:
        places = np.arange(len(self.turns.episode_sizes))
        if self.seed is not None:
            np.random.default_rng(self.seed).shuffle(places)
        return np.argsort(places[self.turns.episode[self.positions]], kind="stable")


class BackwardDataset(ReplyDataset):
    """The same pairs of turns the other way round: from the reply to the turn before it."""

    def __init__(self, turns: Turns, positions: np.ndarray, seed: int | None = None) -> None:
        plain = replace(turns, captioned=False)
        super().__init__(plain, positions, Window(1, 2**31), TurnImages({}, 0), seed=seed)
        self.sizes, self.context_sizes = self.context_sizes, self.sizes

    def seen(self, indices: np.ndarray) -> np.ndarray:
        return super().seen(indices)[:, ::-1]

    def texts(self, indices: np.ndarray) -> tuple[Tensor, Tensor]:
        previous, reply = super().texts(indices)
        return reply, previous

    def verbatim(self, indices: np.ndarray) -> tuple[Tensor, Tensor]:
        previous, reply = super().verbatim(indices)
        return reply, previous


def encode_context(line: str, tokenizer: Tokenizer) -> list[list[int]]:
    """A line typed into fairseq-interactive, with [SEP] between its turns."""
    return tokenizer.to_ids(stdin_line(line).split(SEPARATOR))


class InteractiveDataset(TurnDataset):
    """Replies that are still to be written, with any words that --constraints asks of them."""

    def __init__(self, replies: ReplyDataset, constraints: Tensor | None) -> None:
        super().__init__(replies.turns, replies.positions, replies.sizes)
        self.replies, self.constraints = replies, constraints

    @staticmethod
    def layout(contexts: list[list[list[int]]], tokenizer: Tokenizer) -> tuple[Turns, np.ndarray]:
        """Each context as an episode that ends in an empty reply, and where those replies are."""
        turns = Turns.from_episodes([[*each, [tokenizer.eos]] for each in contexts], tokenizer)
        return turns, np.cumsum(turns.episode_sizes) - 1

    def batch(self, indices: np.ndarray) -> Mapping[str, Any]:
        constraints = None if self.constraints is None else self.constraints[indices]
        return {**self.replies.batch(indices), "constraints": constraints}
