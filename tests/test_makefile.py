"""How `make` finds Python and keeps .venv in step with it. Nothing is downloaded here."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import version

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.commands import ROOT


@pytest.fixture
def make(tmp_path):
    for name in ("Makefile", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    for name in ("constraints.txt", "pyproject.toml", "setup.py", "mmdial_fairseq"):
        (tmp_path / name).symlink_to(ROOT / name)
    outer = ("MAKE", "MFLAGS", "VENV", "PYTHON")  # of the `make test` that runs us
    environment = {k: v for k, v in os.environ.items() if not k.startswith(outer)}
    return lambda *words: subprocess.run(
        ["make", *words], cwd=tmp_path, env=environment, capture_output=True, text=True
    )


def test_a_missing_python_is_named_in_one_line_before_anything_is_made(make, tmp_path):
    (tmp_path / ".python-version").write_text("3.99\n")
    done = make("demo")
    (line,) = (done.stdout + done.stderr).splitlines()
    assert done.returncode
    assert "uv python install 3.99" in line
    assert not (tmp_path / ".venv").exists()


def test_an_environment_of_another_python_is_made_again_and_ours_is_kept(make, tmp_path):
    old = tmp_path / ".venv"
    (old / "bin").mkdir(parents=True)
    (old / "bin/python").symlink_to(tmp_path / "a Python that has gone")
    (old / "pyvenv.cfg").write_text("version = 3.12.1\n")
    (old / ".core").touch()
    assert make(".venv/pyvenv.cfg", f"PYTHON={sys.executable}").returncode == 0
    assert not (old / ".core").exists()
    assert (old / "bin/python").samefile(sys.executable)
    assert "up to date" in make(".venv/pyvenv.cfg").stdout


def test_every_dependency_is_pinned_with_no_address_and_installed_as_pinned():
    text = (ROOT / "constraints.txt").read_text()
    pins = dict(re.findall(r"^([\w.-]+)==(\S+)", text, re.MULTILINE))
    assert "://" not in text
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for line in (*project["dependencies"], *project["optional-dependencies"]["vision"]):
        needed = Requirement(line)
        assert pins[canonicalize_name(needed.name)] == version(needed.name)
        assert version(needed.name) in needed.specifier
