"""Self-contained HTML pages: one file, with its style and images inside, that works offline."""

import base64
import io
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from mmdial_fairseq.console import notices
from mmdial_fairseq.data.image_lists import numbered_images
from mmdial_fairseq.data.images import decode, read_picture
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


def dialog_pictures(folder: Path, image_ids: set[int]) -> dict[int, Path]:
    """The files that the folder has for these dialogs, by image id."""
    found = numbered_images(folder)
    names = zip(found.ids or (), found.names, strict=True)
    files = {id: folder / name for id, name in names if name and id in image_ids}
    if missing := image_ids - files.keys():
        notices.print(
            f"warning: {folder} has no image for {len(missing):,} of the {len(image_ids):,} "
            f"dialogs, such as that about image {min(missing)}."
        )
    return files
