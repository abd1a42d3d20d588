"""Printing to a terminal. Markup is off, so users' text stays text."""

from collections.abc import Iterable

from rich import progress
from rich.console import Console

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
notices = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def track[T](items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Iterate with a progress bar on standard error, or with one line where that is a file."""
    from rich.markup import escape

    if not notices.is_terminal:
        notices.print(f"{description} ...")
        return items
    return progress.track(items, escape(description), total, console=notices, transient=True)
