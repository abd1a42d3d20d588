"""Self-contained HTML pages: one file, with its style and images inside, that works offline."""

import base64
import io
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from mmdial_fairseq.vision.pictures import decode, read_picture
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
