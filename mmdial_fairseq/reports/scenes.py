"""A reply's context together with its frames, found in the raw corpus."""

import re
from pathlib import Path
from typing import Any

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.evaluation.replies import Output, Reply
from mmdial_fairseq.files import read_jsonl, read_lines
from mmdial_fairseq.reports.page import embed_image
from mmdial_fairseq.vision.image_lists import turn_images

Place = tuple[list[int], int]  # an episode's ids in RAW, and a turn's position in it


class Scenes:
    """What `scene.html` shows: at most `turns` of context, with frames if there is a `raw`."""

    def __init__(self, output: Output, raw: Path | None, split: str, turns: int):
        self._turns = turns
        self._files: list[Path | None] = []
        if raw:
            texts = read_lines(raw / f"{split}.origin.txt")
            episodes = [e for _, e in read_jsonl(raw / f"{split}.dialogue.jsonl")]
            self._places = _locate(output, texts, episodes, f"split '{split}' of {raw}")
            images = turn_images(raw / f"{split}_images", len(texts), allow_missing=True)
            self._files = [images.folder / name if name else None for name in images.names]

    def before(self, reply: Reply) -> dict[str, Any]:
        context = (reply.context or [])[-self._turns :]
        *earlier, current = (self._frame(reply, back) for back in range(len(context), -1, -1))
        return {
            "context": [{"text": t, "image": i} for t, i in zip(context, earlier, strict=True)],
            "image": current,
            "pictured": bool(self._files),
        }

    def _frame(self, reply: Reply, turns_back: int) -> str | None:
        if not self._files:
            return None
        episode, position = self._places[reply.id]
        file = self._files[episode[position - turns_back]] if turns_back <= position else None
        return embed_image(file) if file else None


def _locate(
    output: Output, texts: list[str], episodes: list[list[int]], corpus: str
) -> list[Place]:
    """The place of each reply id. Ids skip first turns, unless --predict-first-turn was given."""

    def letters(text: str) -> str:  # what survives tokenising
        return re.sub(r"\W", "", text)

    for first in (1, 0):
        places = [(episode, n) for episode in episodes for n in range(first, len(episode))]
        if output.replies[-1].id < len(places):
            lines = [texts[episode[n]] for episode, n in places]
            agree = sum(letters(lines[r.id]) == letters(r.reference) for r in output.replies)
            if agree > 0.75 * len(output.replies):
                return places
    raise InputError(
        f"The references in {output.path} are not the turns of {corpus}. "
        "Give the --raw and --split that it was generated from."
    )
