"""Checks on the values in a JSON file, with messages that say where the fault is."""

import reprlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mmdial_fairseq.errors import InputError

MAX_SENTENCE_CHARACTERS = 2_000
MAX_ROUNDS = 200
MAX_OPTIONS = 1_000

KINDS: dict[type, str] = {list: "a list", dict: "an object", str: "text"}


@contextmanager
def within(place: object) -> Iterator[None]:
    """Put `place` before the message of any InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def get(record: object, key: str, kind: type = object) -> Any:
    if not isinstance(record, dict) or record.get(key) is None:
        raise InputError(f'expected an object with "{key}", found {reprlib.repr(record)}.')
    if not isinstance(record[key], kind):
        raise InputError(f'"{key}" must be {KINDS[kind]}, not {reprlib.repr(record[key])}.')
    return record[key]


def whole(value: object, name: str, *, start: int = 0, stop: int = 2**63) -> int:
    """A whole number in [start, stop). Digits in quotes, and 3.0, will do."""
    if (isinstance(value, str) and value.strip().isdecimal() and len(value) < 30) or (
        isinstance(value, float) and value.is_integer()
    ):
        value = int(value)
    if type(value) is not int or not start <= value < stop:
        bounds = f"from {start}" + (f" to {stop - 1}" if stop < 2**63 else "")
        raise InputError(f"{name} must be a whole number {bounds}, not {reprlib.repr(value)}.")
    return value


def sentence(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} must be text, not {reprlib.repr(value)}.")
    at_most(len(value), MAX_SENTENCE_CHARACTERS, f"characters in {name}")
    return value


def at_most(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise InputError(f"{count:,} {things}; the limit is {limit:,}. Use fewer.")
