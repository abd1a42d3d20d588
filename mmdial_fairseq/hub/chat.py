"""A conversation in the terminal, on top of the API."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmdial_fairseq.data.images import read_picture
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.hub.messages import Turn
from mmdial_fairseq.reading import read_lines
from mmdial_fairseq.text.keys import key_of
from mmdial_fairseq.text.terminal import printable

HELP = """\
/image FILE    show a picture from now on; /image alone takes it away
/caption TEXT  describe the picture (VisDial)
/me NAME       speak as someone
/as NAME       have the model speak as someone
/why           the last reply's rivals, with their scores
/reset         forget what was said
/quit          leave; so does Ctrl-D"""
COMMONEST_ANSWERS = 1000
RIVALS = 5


@dataclass
class Chat:
    """`model` is a `Replier` or an `Answerer`, which chooses among `answers` if there are any."""

    model: Any
    answers: list[str] | None = None
    caption: str = ""
    image: bytes | None = None
    speaker: str = "you"
    replier: str = "bot"
    _said: list[Any] = field(default_factory=list, init=False)
    _rivals: list[Any] = field(default_factory=list, init=False)

    def hear(self, line: str) -> str:
        """What to print in answer to a line: a turn or a command."""
        command, _, argument = line.partition(" ")
        if command == "/image":
            # Terminals put quotes around a file that is dropped on them.
            self.show(Path(argument.strip(" '\"")).expanduser() if argument else None)
        elif command == "/caption":
            self.caption = argument
        elif command == "/me" and argument:
            self.speaker = argument.strip()
        elif command == "/as" and argument:
            self.replier = argument.strip()
            return self.remark()
        elif command == "/reset":
            self._said, self._rivals = [], []
        elif command == "/why":
            return "\n".join(map(_scored, self._rivals))
        elif command.startswith("/"):
            return HELP
        else:
            self._rivals = self._answer(line) if self.model.captioned else self._reply(line)
            return printable(f"{self.replier}> {self._rivals[0].text}")
        return ""

    def remark(self) -> str:
        """What to say where the replier's name means nothing to the model."""
        known = self.model.speakers or []
        if key_of(self.replier) in map(key_of, known):
            return ""
        others = f"It knows {', '.join(known[:10])}." if known else "It knows no names."
        return printable(f"The model has not learnt how {self.replier} speaks. {others}")

    def show(self, path: Path | None) -> None:
        self.image = read_picture(path) if path else None
        if self.model.captioned:  # a VisDial dialog is about one picture
            self._said = []

    def _reply(self, line: str) -> list[Any]:
        heard = Turn(line, self.image, self.speaker)
        reply = self.model.reply([*self._said, heard], self.image, self.replier)
        self._said += [heard, Turn(reply.text, self.image, self.replier)]
        return reply.hypotheses

    def _answer(self, line: str) -> list[Any]:
        scene = self.image, self.caption, self._said
        if self.answers:
            ranked = self.model.rank(line, self.answers, *scene)
        else:
            ranked = self.model.answer(line, *scene).hypotheses
        self._said.append((line, ranked[0].text))
        return ranked[:RIVALS] if self.answers else ranked


def read_answers(path: Path) -> list[str]:
    """The lines of a text file, or the answers most often given in a VisDial dialog file."""
    texts: Iterable[str]
    if path.suffix.lower() == ".json":
        from mmdial_fairseq.data.visdial.dialogs import UNKNOWN
        from mmdial_fairseq.prepare.visdial.dialogs import read_dialogs

        dialogs = read_dialogs(path)
        given = Counter(dialogs.answers[dialogs.answers != UNKNOWN].tolist())
        texts = (dialogs.text(answer) for answer, _ in given.most_common(COMMONEST_ANSWERS))
    else:
        texts = read_lines(path)
    if answers := list(dict.fromkeys(filter(None, map(str.strip, texts)))):
        return answers
    raise InputError(f"{path} holds no answer. Expected one a line, or VisDial dialogs.")


def _scored(rival: Any) -> str:
    scores = [
        f"{name} {value:.3f}"
        for name, values in (vars(rival) | getattr(rival, "own", {})).items()
        for value in (values if isinstance(values, list) else [values])
        if isinstance(value, float)
    ]
    return f"  {'  '.join(scores)}  {printable(rival.text)}"
