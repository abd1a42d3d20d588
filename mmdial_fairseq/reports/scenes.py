"""What `scene.html` shows before a reply: its context, with frames or with the dialog's picture."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmdial_fairseq.console import notices
from mmdial_fairseq.data.image_lists import turn_images
from mmdial_fairseq.data.manifest import SPLIT_ALIASES
from mmdial_fairseq.data.openvidial.speakers import speaker_keys
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.evaluation.positions import locate_replies
from mmdial_fairseq.evaluation.predictions import Output, best_informed
from mmdial_fairseq.prepare.openvidial.raw import find_splits, read_split
from mmdial_fairseq.reports.page import dialog_pictures, embed_image


class Turn(NamedTuple):
    text: str = ""
    speaker: str = ""
    image: str | None = None


class Scenes:
    """At most `turns` of context for each reply: from `raw`, or else the most that a file has."""

    def __init__(
        self,
        outputs: Sequence[Output],
        turns: int,
        *,
        raw: Path | None,
        split: str | None,
        images: Path | None,
    ) -> None:
        self._outputs, self._turns, self._best = outputs, turns, best_informed(outputs)
        best = self._best
        if raw and best.captioned:
            raise InputError(f"{best.path} is of --task visdial. Give --images in place of --raw.")
        self._corpus = _Corpus(best, raw, split or best.split or "test") if raw else None
        frames = self._corpus.images if self._corpus else None
        self._framed = frames is not None and any(frames.names)
        self._pictures = _pictures(best, images) if images else {}
        self.episodes = self._corpus.episodes if self._corpus else best.episodes
        # Of the replies before it, a context can show so many.
        self.reach = turns // 2 if best.captioned else turns

        held = max(len(r.context or ()) - o.captioned for o in outputs for r in o.replies)
        replies = Counter(reply.episode for reply in best.replies if reply.context != [])
        if not raw and held < min(turns, max(replies.values(), default=0)):
            cure = "Generate with a larger --max-src-sent" if best.captioned else "Give --raw"
            notices.print(
                f"warning: the outputs have contexts of only {held} turn(s), and --turns is "
                f"{turns}. {cure} to show more."
            )

    def before(self, place: int) -> dict[str, Any]:
        """For the reply at this place in the outputs. Its own turn comes without its text."""
        caption = None
        if self._corpus:
            *context, current = self._corpus.turns_to(place, self._turns)
        else:
            texts = max(
                (output.replies[place].context or [] for output in self._outputs),
                key=lambda texts: (len(texts), len("".join(texts)), texts),
            )
            if self._best.captioned and texts:
                caption, *texts = texts
            context, current = list(map(Turn, texts[-self._turns :])), Turn()
        picture = self._pictures.get(place)
        return {
            "context": context,
            "current": current._replace(text=""),
            "framed": self._framed,
            "caption": caption,
            "picture": picture and embed_image(picture, 640),
            "pictured": bool(self._pictures),
        }


class _Corpus:
    """A split of RAW, and where an output's replies lie in it."""

    def __init__(self, output: Output, raw: Path, split: str) -> None:
        stems = find_splits(raw)
        if (stem := stems.get(SPLIT_ALIASES.get(split, split))) is None:
            raise InputError(
                f"{raw} has no split '{split}'. Give --split one of: {', '.join(stems)}."
            )
        self._split = corpus = read_split(raw, stem)
        self._positions = locate_replies(
            output,
            corpus.episode_sizes,
            lambda position: corpus.lines[corpus.ids[position]],
            f"--split {split} of {raw}",
            speaker_keys(corpus.speakers) if corpus.speakers else None,
        )
        self._openings = np.cumsum(corpus.episode_sizes) - corpus.episode_sizes
        self.episodes = np.searchsorted(self._openings, self._positions, side="right") - 1
        folder, self.images = raw / f"{stem}_images", None
        if folder.exists():
            self.images = turn_images(folder, len(corpus.lines), allow_missing=True)
        else:
            notices.print(f"{folder} does not exist, so the page has text alone.")

    def turns_to(self, place: int, turns: int) -> list[Turn]:
        """Up to `turns` of the reply's episode, and then the reply."""
        last = self._positions[place]
        first = max(last - turns, self._openings[self.episodes[place]])
        return list(map(self._turn, range(first, last + 1)))

    def _turn(self, position: int) -> Turn:
        id, speakers, images = self._split.ids[position], self._split.speakers, self.images
        return Turn(
            self._split.lines[id],
            speakers[position] if speakers else "",
            embed_image(images.folder / name) if images and (name := images.names[id]) else None,
        )


def _pictures(output: Output, folder: Path) -> dict[int, Path]:
    """By the reply's place."""
    ids = {place: r.image_id for place, r in enumerate(output.replies) if r.image_id is not None}
    if not ids:
        raise InputError(
            f"--images needs each dialog's image id, which {output.path} does not have. For "
            "--task visdial, give an --nbest-out file among the outputs. Otherwise use --raw."
        )
    files = dialog_pictures(folder, set(ids.values()))
    if not files:
        raise InputError(f"{folder} has no image of these dialogs. Give their split's folder.")
    return {place: files[id] for place, id in ids.items() if id in files}
