"""`mmdial`: one small module a command, which parses, calls and prints."""

import importlib
import logging
import sys

import typer

from mmdial_fairseq.compat.startup import collect_seldom
from mmdial_fairseq.errors import InputError

# Command -> (module, function). Modules import torch and fairseq only when their command runs.
COMMANDS = {
    "demo": ("demo", "main"),
    "prepare openvidial": ("prepare_openvidial", "main"),
    "prepare visdial": ("prepare_visdial", "main"),
    "check": ("check", "main"),
    "ingest": ("ingest", "main"),
    "extract": ("extract", "main"),
    "vectors": ("vectors", "main"),
    "tune": ("tune", "main"),
    "score": ("score", "main"),
    "rank": ("rank", "main"),
    "score-ranks": ("score_ranks", "main"),
    "grounding": ("grounding", "main"),
    "adversarial": ("adversarial", "main"),
    "human export": ("human", "export"),
    "human report": ("human", "report"),
    "report": ("report", "main"),
    "explain": ("explain", "main"),
    "export": ("export", "main"),
    "chat": ("chat", "main"),
}
GROUPS = {
    "": "Dialog about what is seen: the commands around fairseq-train and fairseq-generate.",
    "prepare": "Turn a corpus into a DATA directory for fairseq.",
    "human": "Run a study with human raters.",
}


def build_app(first_word: str | None = None) -> typer.Typer:
    """The whole command tree, or only the branch that begins with `first_word`."""
    apps = {
        name: typer.Typer(
            help=text,
            no_args_is_help=True,
            add_completion=False,
            pretty_exceptions_enable=False,
            rich_markup_mode=None,
        )
        for name, text in GROUPS.items()
    }
    wanted = [command for command in COMMANDS if command.split()[0] == first_word] or COMMANDS
    for command in wanted:
        module, function = COMMANDS[command]
        group, _, name = command.rpartition(" ")
        apps[group].command(name)(
            getattr(importlib.import_module(f"{__name__}.{module}"), function)
        )
    root = apps.pop("")
    root.callback()(lambda: None)  # keeps a lone command a subcommand
    for name, app in apps.items():
        root.add_typer(app, name=name)
    return root


def main() -> None:
    collect_seldom()
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    try:
        build_app(sys.argv[1] if len(sys.argv) > 1 else None)(prog_name="mmdial")
    except InputError as error:
        sys.exit(f"mmdial: error: {error.plain}")
    except OSError as error:
        sys.exit(f"mmdial: error: {error}")
