"""Making text safe for a terminal, and reading what was typed at one."""

from mmdial_fairseq.errors import InputError

JOINERS = "\u200c\u200d"  # invisible, but part of how Persian, Sinhala and emoji are spelt


def printable(text: str) -> str:
    """Line breaks and control characters, which a terminal would obey, become spaces."""
    return "".join(c if c.isprintable() or c in JOINERS else " " for c in text)


def stdin_line(line: str) -> str:
    """A line of standard input, in which Python keeps a byte that it cannot decode as it is."""
    if any("\udc80" <= character <= "\udcff" for character in line):
        raise InputError(f"The line {printable(line)[:40]!r} is not UTF-8. Save it as UTF-8.")
    return line.removeprefix("\ufeff")
