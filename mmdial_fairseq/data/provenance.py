"""What a feature file says of the extractor that made it."""

import json
from typing import Any

_DECISIVE = {
    "name": "",
    "backbone": "--backbone ",
    "grid_size": "--grid-size ",
    "relations_digest": "the relation encoder ",
}


def parse_extractor(attribute: str | bytes) -> dict[str, Any]:
    text = attribute.decode() if isinstance(attribute, bytes) else str(attribute)
    return json.loads(text) if text.startswith("{") else {"name": text}


def extractor_difference(one: dict[str, Any], other: dict[str, Any]) -> tuple[str, str] | None:
    """Each side of the first setting that makes two extractors' vectors mean different things."""
    for key, label in _DECISIVE.items():
        if one.get(key) and other.get(key) and one[key] != other[key]:
            return f"{label}{one[key]}", f"{label}{other[key]}"
    return None
