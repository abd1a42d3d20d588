"""Self-contained HTML pages: one file, with its style and images inside, that works offline."""

import base64
import io
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from mmdial_fairseq.vision.pictures import decode, read_picture
from mmdial_fairseq.writing import require_replaceable, write_text

_OUR_POLICY = "default-src 'none'; img-src data:;"  # in base.html
_TEMPLATES = Environment(
    loader=PackageLoader("mmdial_fairseq.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_page(path: Path, template: str, **values: Any) -> None:
    """Fill a template of `templates/` that extends `base.html`, which needs a `title`."""
    require_replaceable(path, _OUR_POLICY, "one of our pages")
    write_text(path, _TEMPLATES.get_template(template).render(values))


def embed_image(path: Path, longest_side: int = 480) -> str:
    """The image, upright and no larger than needed, as an address for `src`."""
    image, _ = decode(read_picture(path), at_least=longest_side)
    image.thumbnail((longest_side, longest_side))
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=85, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
