"""One table, written for a terminal, as Markdown or as LaTeX."""

import re
import shutil
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from rich.cells import cell_len

from mmdial_fairseq.text.terminal import printable

GAP = "  "
LATEX_TEXT = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {character: "{" + character + "}" for character in "[]*"}  # `\\` would take them for options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
)


class TableFormat(StrEnum):
    terminal = "terminal"
    markdown = "markdown"
    latex = "latex"


@dataclass(frozen=True)
class Table:
    """Rows of text: a name, then figures. Everything is escaped when it is written.

    A newline in a cell stacks its parts in a terminal, and is a space elsewhere.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()

    def render(self, style: TableFormat = TableFormat.terminal) -> str:
        """The table as text for `print`."""
        writers = {"terminal": _terminal, "markdown": _markdown, "latex": _latex}
        return "\n".join(writers[style.value](self))


def _terminal(table: Table) -> Iterator[str]:
    """Columns that do not fit the terminal continue in a block below, so no figure is cut."""
    width = shutil.get_terminal_size().columns
    lines = []
    for row in (table.header, *table.rows):
        stacks = [[printable(part) for part in cell.split("\n")] for cell in row]
        for level in range(max(map(len, stacks))):
            lines.append([stack[level] if level < len(stack) else "" for stack in stacks])
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1 + max(cell.count("\n") for cell in table.header), ["-" * w for w in widths])

    for number, block in enumerate(_blocks(widths, width)):
        if number:
            yield ""
        for line in lines:
            padding = [" " * (w - cell_len(cell)) for w, cell in zip(widths, line, strict=True)]
            yield GAP.join([line[0] + padding[0], *(padding[c] + line[c] for c in block)]).rstrip()
    for note in table.notes:
        yield textwrap.fill(printable(note), width, break_long_words=False, break_on_hyphens=False)


def _blocks(widths: list[int], limit: int) -> list[list[int]]:
    """The columns after the first, in runs that fit beside it."""
    blocks: list[list[int]] = [[]]
    for column in range(1, len(widths)):
        needed = widths[0] + sum(len(GAP) + widths[c] for c in [*blocks[-1], column])
        if needed > limit and blocks[-1]:
            blocks.append([])
        blocks[-1].append(column)
    return blocks


def _markdown(table: Table) -> Iterator[str]:
    def text(cell: str) -> str:
        return re.sub(r"([\\`*_\[\]<|&$~])", r"\\\1", printable(cell))

    lines = [[text(cell) for cell in row] for row in (table.header, *table.rows)]
    lines.insert(1, ["---"] + ["---:"] * (len(table.header) - 1))
    yield from ("| " + " | ".join(line) + " |" for line in lines)
    yield from ("\n" + text(note) for note in table.notes)


def _latex(table: Table) -> Iterator[str]:
    def line(row: Sequence[str]) -> str:
        return " & ".join(printable(cell).translate(LATEX_TEXT) for cell in row) + r" \\"

    yield r"\begin{tabular}{l" + "r" * (len(table.header) - 1) + "}"
    yield from (r"\toprule", line(table.header), r"\midrule", *map(line, table.rows))
    yield from (r"\bottomrule", r"\end{tabular}")
    yield from ("% " + printable(note) for note in table.notes)
