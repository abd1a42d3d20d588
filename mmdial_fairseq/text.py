"""Users' and models' text, made safe to print."""


def printable(text: str) -> str:
    """Line breaks and control characters, which a terminal would obey, become spaces."""
    return "".join(character if character.isprintable() else " " for character in text)
