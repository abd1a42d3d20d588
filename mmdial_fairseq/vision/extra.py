"""The libraries of this package are an optional install."""

from importlib.util import find_spec

from mmdial_fairseq.errors import InputError


def require_extra(*modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(
            f"This needs {', '.join(missing)}, from the extra `vision`. "
            "In the project's folder, run: pip install '.[vision]'"
        )
