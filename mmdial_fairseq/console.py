"""Text on its way to and from a terminal. Markup is off, so users' text stays text."""

from collections.abc import Iterable

from rich import progress
from rich.console import Console

from mmdial_fairseq.errors import InputError

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
notices = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def track[T](items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Iterate with a progress bar on standard error, or with one line where that is a file."""
    from rich.markup import escape

    if not notices.is_terminal:
        notices.print(f"{description} ...")
        return items
    return progress.track(items, escape(description), total, console=notices, transient=True)


JOINERS = "\u200c\u200d"  # invisible, but part of how Persian, Sinhala and emoji are spelt


def printable(text: str) -> str:
    """Line breaks and control characters, which a terminal would obey, become spaces."""
    return "".join(c if c.isprintable() or c in JOINERS else " " for c in text)


def stdin_line(line: str) -> str:
    """A line of standard input, in which Python keeps a byte that it cannot decode as it is."""
    if any("\udc80" <= character <= "\udcff" for character in line):
        raise InputError(f"The line {printable(line)[:40]!r} is not UTF-8. Save it as UTF-8.")
    return line.removeprefix("\ufeff")
