"""The split of each episode: the one that its source gives, or one by chance."""

import random
import re
from collections.abc import Sequence

from mmdial_fairseq.console import notices
from mmdial_fairseq.data.manifest import SPLIT_ALIASES
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.ingest.episodes import Source
from mmdial_fairseq.ingest.videos import Video

SPLITS = ("train", "valid", "test")
ENOUGH_SOURCES = 10
SHARE = 0.1
_ALIASES = SPLIT_ALIASES | {
    "training": "train",
    "validation": "valid",
    "development": "valid",
    "testing": "test",
}

Assignment = list[list[str]]
"""The split of each episode of each source."""


def assign_splits(
    sources: Sequence[Source], unit: str | None, valid: float | None, test: float | None, seed: int
) -> tuple[Assignment, str]:
    """Also says how. Given splits are kept, unless a flag asks for a new division."""
    given = _given(sources)
    lacks_valid = not any("valid" in names for names in given or [])
    if given and unit is None and test is None and (valid is None or lacks_valid):
        train = [(names, i) for names in given for i, name in enumerate(names) if name == "train"]
        if not lacks_valid or valid == 0 or len(train) < 2:
            return given, "Kept the given splits."
        drawn = _draw(len(train), "episode", SHARE if valid is None else valid, 0, seed)
        for (names, index), name in zip(train, drawn, strict=True):
            names[index] = name
        return given, "Kept the given splits, and took valid from train (--valid 0 does not)."
    if given:
        notices.print("The given splits are set aside, because of --valid, --test or --split-by.")
    whole = unit == "video" or (unit is None and len(sources) >= ENOUGH_SOURCES)
    shares = (SHARE if valid is None else valid), (SHARE if test is None else test)
    if whole:
        drawn = _draw(len(sources), "file", *shares, seed)
        pairs = zip(drawn, sources, strict=True)
        return [[name] * len(source.episodes) for name, source in pairs], "Split by file."
    drawn = _draw(sum(len(source.episodes) for source in sources), "episode", *shares, seed)
    return [[drawn.pop() for _ in source.episodes] for source in sources], "Split by episode."


def split_word(name: str) -> str | None:
    """The one split that a name such as `dev_sent_emo` or `train-00000-of-00002` speaks of."""
    words = {_canonical(word) for word in re.findall(r"[^\W\d_]+", name)} & set(SPLITS)
    return words.pop() if len(words) == 1 else None


def _canonical(name: str) -> str:
    return _ALIASES.get(name.lower(), name.lower())


def _given(sources: Sequence[Source]) -> Assignment | None:
    """By a column, or else by name. One split alone is no division."""
    given = [
        [_canonical(episode.split) or name for episode in source.episodes]
        for source, name in zip(sources, _by_name(sources), strict=True)
    ]
    used = {name for names in given for name in names}
    if len(used - {""}) < 2:
        return None
    for source, names in zip(sources, given, strict=True):
        if wrong := [name for name in names if not re.fullmatch(r"[\w-]{1,50}", name)]:
            raise InputError(
                f"{source.path}: an episode's split is {wrong[0][:60]!r}. Expected a name such as "
                "train, valid or test for each. --split-column '' divides them anew."
            )
    if "train" not in used:
        raise InputError(
            f"None of the splits ({', '.join(sorted(used)[:10])}) is train. Rename one, or divide "
            "them anew with --split-column ''."
        )
    return given


def _by_name(sources: Sequence[Source]) -> list[str]:
    """Each source's split by its own name, or by its folder's. Blanks if they do not tell."""
    stems = ["" if isinstance(s, Video) else s.sheet or s.path.stem for s in sources]
    words = [split_word(stem) for stem in stems]
    exact = [_canonical(stem) for stem in stems]
    folders = [_canonical(source.path.resolve().parent.name) for source in sources]
    # Beside plain `train`, any other name is a split too, such as `unseen` or `test_seen`.
    plain = all(re.fullmatch(r"[\w-]+", name) for name in exact)
    if plain and "train" in exact and {"valid", "test"} & set(words):
        return exact
    for names in (words, folders):
        if "train" in names and len(set(names)) > 1 and set(names) <= set(SPLITS):
            return list(map(str, names))
    return [""] * len(sources)


def _draw(units: int, unit: str, valid: float, test: float, seed: int) -> list[str]:
    """A split for each unit. A share above 0 gets at least one."""
    names = [
        name
        for name, share in (("valid", valid), ("test", test))
        for _ in range(max(round(share * units), share > 0))
    ]
    if len(names) >= units:
        cure = "cut more episodes with --pause or --episode-column"
        raise InputError(
            f"--valid {valid} and --test {test} leave none of the {units} {unit}(s) for training. "
            f"Lower them, or {'use --split-by episode' if unit == 'file' else cure}."
        )
    names += ["train"] * (units - len(names))
    random.Random(seed).shuffle(names)
    return names
