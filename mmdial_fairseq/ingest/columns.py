"""The names that tables give their columns, and logs their keys."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

# The likeliest comes first.
USUAL = {
    "text": "text utterance utterancetext linetext dialoguetext spokenwords line dialogue dialog "
    "sentence message content speech quote transcript body",
    "speaker": "speaker speakername character charactername rawcharactertext name role author "
    "sender from user username person who actor speakerid characterid userid",
    "episode": "dialogueid dialogid conversationid convid chatid threadid sessionid "
    "conversation session thread dialogue dialog",
    "split": "split subset partition",
    "image": "image imagepath imagefile imagename imageurl img photo picture",
    "order": "utteranceid utteranceidx turnid turnidx turnindex turnnumber turn utterance",
}
# A transcript's divisions, the widest first. Each may end in one of the `_NUMBERED`.
DIVISIONS = ("show", "film", "movie", "series", "season", "episode", "act", "scene")
_NUMBERED = ("id", "", "no", "num", "number", "title", "name")


@dataclass(frozen=True)
class Columns:
    """The `--...-column` flags. None asks for a usual name, and a blank for no column."""

    text: str | None = None
    speaker: str | None = None
    episode: str | None = None
    split: str | None = None
    image: str | None = None

    def matching(self, kind: str, names: Iterable[str]) -> list[str]:
        """Those of `names` that may hold that kind of value, the likeliest first."""
        flag = getattr(self, kind, None)
        return named(USUAL[kind].split() if flag is None else [flag] if flag else [], names)


def named(wanted: Iterable[str], names: Iterable[str]) -> list[str]:
    """Those of `names` that are wanted, in any letter case and with any spaces or underscores."""
    return list(_named(tuple(wanted), tuple(names)))


@lru_cache(1024)  # every message of a log has the same few keys
def _named(wanted: tuple[str, ...], names: tuple[str, ...]) -> list[str]:
    spelt = {plain(name): name for name in reversed(names)}
    return [spelt[key] for key in map(plain, wanted) if key in spelt]


def divisions(names: list[str]) -> list[str]:
    """One column for each of the `DIVISIONS` that a table has."""
    found = (named([word + end for end in _NUMBERED], names) for word in DIVISIONS)
    return [columns[0] for columns in found if columns]


@lru_cache(1024)
def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold() or name
