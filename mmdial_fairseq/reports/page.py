"""Self-contained HTML pages: one file, with its style and images inside, that works offline."""

import base64
import io
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from mmdial_fairseq.data.image_lists import turn_images
from mmdial_fairseq.data.images import decode, read_picture
from mmdial_fairseq.data.manifest import SPLIT_ALIASES
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.evaluation.predictions import Output, Prediction, locate_replies
from mmdial_fairseq.prepare.openvidial.raw import find_splits, read_split
from mmdial_fairseq.writing import require_replaceable, write_text

_TEMPLATES = Environment(
    loader=PackageLoader("mmdial_fairseq.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_page(path: Path, template: str, **values: Any) -> None:
    """Fill a template of `templates/` that extends `base.html`, which needs a `title`.

    Each command's page has a title of its own, by which the command knows its earlier output.
    """
    page = _TEMPLATES.get_template(template).render(values)
    head = page[: page.index("<style>")]
    require_replaceable(path, head, "a page that this command wrote")
    write_text(path, page)


def embed_image(path: Path, longest_side: int = 480) -> str:
    """The image, upright and no larger than needed, as an address for `src`."""
    image, _ = decode(read_picture(path), at_least=longest_side)
    image.thumbnail((longest_side, longest_side))
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=85, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()


class Scenes:
    """What `scene.html` shows: at most `turns` of context, with frames if there is a `raw`."""

    def __init__(self, output: Output, raw: Path | None, split: str | None, turns: int):
        split = split or output.split or "test"
        self._turns = turns
        self._frames = _find_frames(output, raw, split, turns) if raw else {}

    def before(self, reply: Prediction) -> dict[str, Any]:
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
