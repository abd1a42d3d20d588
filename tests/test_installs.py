"""Installing as users do, outside the checkout.

Each new environment gets our package by its own route. It borrows the large dependencies from the
environment that runs the tests, so `.ci/run` also installs from nothing, on other Pythons.
"""

import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest

from tests.commands import ROOT
from tests.openvidial.helpers import TRAIN, arch_flags


def call(*argv, cwd):
    done = subprocess.run([str(word) for word in argv], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, f"{done.stdout[-2000:]}\n{done.stderr[-3000:]}"
    return done.stdout


@pytest.fixture(scope="module")
def built(once):
    def build(directory):
        source = directory / "source"
        shutil.copytree(
            ROOT / "mmdial_fairseq",
            source / "mmdial_fairseq",
            ignore=shutil.ignore_patterns("__pycache__"),
        )
        for name in ("pyproject.toml", "setup.py", "README.md", ".gitignore"):
            shutil.copy(ROOT / name, source)
        call("git", "init", cwd=source)
        call("git", "add", ".", cwd=source)
        call(
            "git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.org",
            "commit",
            "-m.",
            cwd=source,
        )
        call(sys.executable, "-m", "build", "--no-isolation", "--outdir", directory, cwd=source)

    return once("packages", build)


@pytest.mark.parametrize("route", ["wheel", "sdist", "git"])
def test_an_installed_copy_is_whole_and_runs_the_demo_and_trains(built, tmp_path, route):
    source = {
        "wheel": next(built.glob("*.whl")),
        "sdist": next(built.glob("*.tar.gz")),
        "git": f"git+file://{built}/source",
    }[route]
    call(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    python, (packages,) = tmp_path / "env/bin/python", tmp_path.glob("env/lib/*/site-packages")
    for entry in Path(site.getsitepackages()[0]).iterdir():
        if entry.name == "fairseq":  # `--user-dir NAME` looks beside it, so it cannot be a link
            shutil.copytree(entry, packages / entry.name, copy_function=os.symlink)
        elif "mmdial" not in entry.name and entry.name != "__pycache__":
            (packages / entry.name).symlink_to(entry)
    call(python, "-m", "pip", "install", "--no-index", "--no-build-isolation", source, cwd=tmp_path)

    def listing(package):
        return {
            p.relative_to(package) for p in package.rglob("*.*") if "__pycache__" not in p.parts
        }

    assert listing(packages / "mmdial_fairseq") == listing(built / "source/mmdial_fairseq")
    assert "MI-FV" in call(tmp_path / "env/bin/mmdial", "demo", cwd=tmp_path)
    assert (tmp_path / "mmdial-demo/openvidial/report.html").exists()
    flags = f"{TRAIN} {arch_flags('fine_visual')} --max-update 1 --user-dir mmdial_fairseq"
    call(
        python,
        "-m",
        "fairseq_cli.train",
        ROOT / "tests/stored/openvidial/data",
        *flags.split(),
        cwd=tmp_path,
    )
    assert (tmp_path / "checkpoints/checkpoint_best.pt").exists()
