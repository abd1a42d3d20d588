"""Records that each hold a conversation, as a list of turns or of messages."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmdial_fairseq.console import notices
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.ingest.columns import Columns, named
from mmdial_fairseq.ingest.episodes import Episode, Source, Turn, as_text, one_line
from mmdial_fairseq.ingest.grids import Record
from mmdial_fairseq.ingest.pictures import find_picture
from mmdial_fairseq.text.terminal import printable

_LISTS = ("turns", "messages", "conversations", "conversation", "utterances", "dialog", "dialogue")
_ALSO = {"text": ["value"], "episode": ["episodeid", "id", "episode"]}  # too vague for a table
_NO_CONTENT = "message(s) without content, such as calls of tools"
_PLACEHOLDER = "<image>"


def turns_of(record: Any) -> list[Any] | None:
    """The list that makes a record a conversation, and not one turn."""
    if not isinstance(record, dict):
        return record if isinstance(record, list) else None
    lists = (record[key] for key in named(_LISTS, record))
    return next((turns for turns in lists if isinstance(turns, list)), None)


def read_log(path: Path, records: list[Record], columns: Columns) -> Source:
    log = _Log(path.parent, columns)
    episodes = [log.episode(record, place) for place, record in records]
    for kind, flag in vars(columns).items():
        if flag and kind not in log.found:
            raise InputError(f"{path}: --{kind}-column {flag!r} is not one of its keys.")
    for what, count in log.left_out.items():
        notices.print(printable(f"{path}: left out {count:,} {what}."))
    if not any(episode.turns for episode in episodes):
        raise InputError(f"{path}: no message has text. Expected one conversation a line.")
    return Source(path, [episode for episode in episodes if episode.turns])


class _Log:
    def __init__(self, folder: Path, columns: Columns) -> None:
        self.folder, self.columns = folder, columns
        self.found: set[str] = set()
        self.left_out: Counter[str] = Counter()

    def episode(self, value: Any, place: str) -> Episode:
        """The conversation's own `image` is its turns' default."""
        if not (messages := turns_of(value)):
            raise InputError(
                f'{place}: expected a list of turns, such as [{{"text": "Hi", "image": "a.jpg"}}], '
                'or an object with such a list under "turns" or "messages".'
            )
        record = value if isinstance(value, dict) else {}
        record = {key: value for key, value in record.items() if value is not messages}
        listed = record.get("images") if isinstance(record.get("images"), list) else []
        default, waiting = self._value("image", record), iter(listed or [])
        turns = [
            self._turn(message, default, waiting, f"{place}, turn {number}")
            for number, message in enumerate(messages, 1)
        ]
        if unplaced := len(list(waiting)):
            self.left_out['of the "images", which no message asks for'] += unplaced
        return Episode(
            list(filter(None, turns)),
            as_text(self._value("episode", record)),
            as_text(self._value("split", record)),
        )

    def _turn(self, message: Any, default: Any, waiting: Iterator[Any], place: str) -> Turn | None:
        if isinstance(message, str):
            message = {self.columns.text or "text": message}
        content = self._value("text", message) if isinstance(message, dict) else None
        if content is None and isinstance(message, dict) and "role" in message:
            self.left_out[_NO_CONTENT] += 1
            return None
        if content is None:
            raise InputError(
                f'{place}: expected an object with a "text" or a "content". '
                "--text-column names another key."
            )
        text, images = self._parts(content, waiting)
        if isinstance(content, list) and not (text or images):
            self.left_out[_NO_CONTENT] += 1
            return None
        if _PLACEHOLDER in text:
            placed = list(filter(None, (next(waiting, None) for _ in text.split(_PLACEHOLDER)[1:])))
            images += placed
            text = text.replace(_PLACEHOLDER, " ") if placed or default else text
        images += message["images"] if isinstance(message.get("images"), list) else []
        own = self.columns.matching("image", message)
        image = images[0] if images else self._value("image", message) if own else default
        if len(images) > 1:
            self.left_out["image(s) after a turn's first"] += len(images) - 1
        picture = None if self.columns.image == "" else find_picture(image, self.folder, place)
        return Turn(one_line(text), as_text(self._value("speaker", message)), picture)

    def _parts(self, content: Any, waiting: Iterator[Any]) -> tuple[str, list[Any]]:
        """The text and the images. An image part that is empty stands for the next of `images`."""
        texts, images = [], []
        for part in content if isinstance(content, list) else [content]:
            if not isinstance(part, dict):
                texts.append(as_text(part))
            elif isinstance(part.get("text"), str) and "image" not in str(part.get("type")):
                texts.append(part["text"])
            elif "image" in str(part.get("type", list(part))):
                empty = not any(part[key] for key in part.keys() - {"type", "index"})
                images.append(next(waiting, None) if empty else part)
            else:
                self.left_out[f"part(s) of type {str(part.get('type'))[:40]}"] += 1
        return " ".join(texts), list(filter(None, images))

    def _value(self, kind: str, record: dict[str, Any]) -> Any:
        """The likeliest that is there: a message's name comes before its role."""
        keys = self.columns.matching(kind, record)
        if getattr(self.columns, kind) is None:
            keys += named(_ALSO.get(kind, ()), record)
        values = [record[key] for key in keys]
        if values:
            self.found.add(kind)
        values = sorted((value for value in values if value is not None), key=lambda v: v == "")
        value = next(iter(values), None)
        if kind == "speaker" and isinstance(value, dict):  # as in {"author": {"name": "Ann"}}
            return value.get("name") or value.get("role") or value.get("id")
        return value
