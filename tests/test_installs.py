"""Installing as users do, outside the checkout.

Each new environment gets our package by its own route. It borrows the large dependencies from the
environment that runs the tests, so `make test-wheel` also installs from nothing.
"""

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


@pytest.mark.parametrize("route", ["wheel", "sdist", "git", "editable"])
def test_an_installed_copy_is_whole_and_trains_from_any_directory(built, tmp_path, route):
    source = {
        "wheel": [next(built.glob("*.whl"))],
        "sdist": [next(built.glob("*.tar.gz"))],
        "git": [f"git+file://{built}/source"],
        "editable": ["--editable", built / "source"],
    }[route]
    call(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    python, (packages,) = tmp_path / "env/bin/python", tmp_path.glob("env/lib/*/site-packages")
    for entry in Path(site.getsitepackages()[0]).iterdir():
        if "mmdial" not in entry.name and entry.name != "__pycache__":
            (packages / entry.name).symlink_to(entry)
    pip = (python, "-m", "pip", "install", "--no-index", "--no-build-isolation")
    call(*pip, *source, cwd=tmp_path)

    def listing(package):
        return {
            p.relative_to(package) for p in package.rglob("*.*") if "__pycache__" not in p.parts
        }

    found = call(python, "-c", "import mmdial_fairseq as m; print(*m.__path__)", cwd=tmp_path)
    package = (built / "source" if route == "editable" else packages) / "mmdial_fairseq"
    assert package.samefile(found.strip())
    assert listing(package) == listing(ROOT / "mmdial_fairseq")
    assert "prepare" in call(tmp_path / "env/bin/mmdial", "--help", cwd=tmp_path)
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
