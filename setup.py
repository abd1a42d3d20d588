"""Installs the start-up hook beside the package. The metadata is in pyproject.toml."""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

HOOK = "_mmdial_fairseq_startup"


class BuildWithHook(build_py):
    def run(self) -> None:
        super().run()
        # An editable wheel leaves out `build_lib`, and takes what is in `install_lib`.
        install = self.get_finalized_command("install")
        top = Path(install.install_lib if self.editable_mode else self.build_lib)
        self.copy_file("mmdial_fairseq/compat/startup.py", str(top / f"{HOOK}.py"))
        (top / f"{HOOK}.pth").write_text(f"import {HOOK}; {HOOK}.install()\n")


setup(cmdclass={"build_py": BuildWithHook})
