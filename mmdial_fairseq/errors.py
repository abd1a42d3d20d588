"""The error for faults in what users give us."""

from importlib.util import find_spec


class InputError(ValueError):
    """A fault in what the user gave us. The message says where, what was expected and the cure."""

    @property
    def plain(self) -> str:
        """The message without the traceback that a loader worker wraps it in."""
        return str(self).rpartition("InputError: ")[2].strip()


class DamagedDirectory(InputError):
    """DATA cannot be opened, and only preparing it afresh will help."""

    @classmethod
    def because(cls, fault: str) -> DamagedDirectory:
        return cls(f"{fault}. Copy it again, or run `mmdial prepare` with --overwrite.")


def require_extra(*modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(
            f"This needs {', '.join(missing)}, from the extra `vision`. "
            "In the project's folder, run: pip install '.[vision]'"
        )
