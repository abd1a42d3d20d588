import dataclasses
import subprocess
import sys

import typer
from fairseq.criterions import CRITERION_DATACLASS_REGISTRY
from fairseq.models import MODEL_DATACLASS_REGISTRY
from fairseq.tasks import TASK_DATACLASS_REGISTRY

from mmdial_fairseq.cli import COMMANDS, build_app
from tests.commands import ROOT


def imported_by(code):
    shown = f"{code}\nimport sys; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", shown], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.split())


def test_help_imports_nothing_slow():
    loaded = imported_by("from mmdial_fairseq.cli import build_app; build_app()")
    assert not loaded & {"torch", "fairseq", "scipy", "nltk", "h5py"}


def test_the_plugin_needs_none_of_the_libraries_that_only_mmdial_uses():
    added = imported_by("import fairseq, mmdial_fairseq") - imported_by("import fairseq")
    assert "mmdial_fairseq.tasks.openvidial" in added
    only_mmdial = {"typer", "rich", "jinja2", "bs4", "sacremoses", "nltk", "PIL", "torchvision"}
    assert not added & only_mmdial


def test_every_command_and_flag_has_help():
    for name in COMMANDS:
        command = typer.main.get_command(build_app())
        for word in name.split():
            command = command.commands[word]
        assert command.help, name
        assert [param.name for param in command.params if not param.help] == [], name


def test_every_fairseq_flag_of_ours_has_help():
    registries = (TASK_DATACLASS_REGISTRY, MODEL_DATACLASS_REGISTRY, CRITERION_DATACLASS_REGISTRY)
    configs = [c for r in registries for c in r.values() if c.__module__.startswith("mmdial_")]
    assert len(configs) > 15
    for config in configs:
        for field in dataclasses.fields(config):
            no_flag = field.name == "_name" or str(field.default).startswith("${")
            assert no_flag or field.metadata.get("help"), (config, field.name)


def test_the_api_prints_nothing_and_leaves_the_callers_log_alone():
    code = (
        "import logging, mmdial_fairseq\n"
        "mmdial_fairseq.load('tests/stored/openvidial/no_visual.pt').reply(['Hi'])\n"
        "assert (logging.root.handlers, logging.root.level) == ([], logging.WARNING)"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
