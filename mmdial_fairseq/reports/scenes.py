"""A reply's context together with its frames, found in the raw corpus."""

from pathlib import Path
from typing import Any

from mmdial_fairseq.data.manifest import SPLIT_ALIASES
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.evaluation.episodes import locate_replies
from mmdial_fairseq.evaluation.replies import Output, Reply
from mmdial_fairseq.prepare.openvidial.raw import find_splits, read_split
from mmdial_fairseq.reports.page import embed_image
from mmdial_fairseq.vision.image_lists import turn_images


class Scenes:
    """What `scene.html` shows: at most `turns` of context, with frames if there is a `raw`."""

    def __init__(self, output: Output, raw: Path | None, split: str | None, turns: int):
        split = split or output.split or "test"
        self._turns = turns
        self._frames = _find_frames(output, raw, split, turns) if raw else {}

    def before(self, reply: Reply) -> dict[str, Any]:
        context = (reply.context or [])[-self._turns :]
        files = [None] * (len(context) + 1) + self._frames.get(reply.id, [])
        *earlier, current = (file and embed_image(file) for file in files[-len(context) - 1 :])
        return {
            "context": [{"text": t, "image": i} for t, i in zip(context, earlier, strict=True)],
            "image": current,
            "pictured": bool(self._frames),
        }


def _find_frames(output: Output, raw: Path, split: str, turns: int) -> dict[int, list[Path | None]]:
    """By reply id: the image files of up to `turns` turns before the reply, and its own."""
    stems = find_splits(raw)
    stem = stems.get(SPLIT_ALIASES.get(split, split))
    if stem is None:
        raise InputError(f"{raw} has no split '{split}'. Give --split one of: {', '.join(stems)}.")
    corpus = read_split(raw, stem)
    positions = locate_replies(
        output,
        corpus.episode_sizes,
        lambda position: corpus.lines[corpus.ids[position]],
        f"--split {split} of {raw}",
    )
    images = turn_images(raw / f"{stem}_images", len(corpus.lines), allow_missing=True)
    files = [images.folder / name if (name := images.names[id]) else None for id in corpus.ids]
    return {
        reply.id: files[max(position - turns, 0) : position + 1]
        for reply, position in zip(output.replies, positions, strict=True)
    }
