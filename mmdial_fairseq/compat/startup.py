"""What fairseq needs in order to run on today's Python and torch, applied as it is imported.

fairseq's commands import it before they read `--user-dir`, which is too late for a plugin to help.
So setup.py installs a copy of this file as a top-level module, and a .pth file that calls `install`
when Python starts. Every program in the environment pays for that: import nothing at the top but
`sys`, and nothing from our package anywhere.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    type Run = Callable[[ModuleType], None]  # executes a module's code

PACKAGE = "mmdial_fairseq"


def install() -> None:
    if MendingFinder not in sys.meta_path:  # a venv's lib64 link has .pth files read twice
        sys.meta_path.insert(0, MendingFinder)


class MendingFinder:
    """Lets the other finders find a module of `MENDS`, and has it executed through its mend."""

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in MENDS:
            return None
        from functools import partial

        for finder in sys.meta_path:
            if finder is not cls and (spec := finder.find_spec(name, path, target)):
                if loader := spec.loader:
                    vars(loader)["exec_module"] = partial(MENDS[name], loader.exec_module)
                return spec
        return None


def wrap(owner: object, name: str, patch: Callable[..., Any]) -> None:
    """Replace a function or method with `patch`, which gets the original as its first argument."""
    from functools import wraps

    original = getattr(owner, name)
    setattr(owner, name, wraps(original)(lambda *args, **kw: patch(original, *args, **kw)))


def worker_start_method() -> str:
    """How to start worker processes: as the program has chosen, but `fork` for `forkserver`.

    Python's default is a fork server, which would spend seconds importing torch and fairseq again,
    and must be sent each data set. Some of fairseq's own cannot be pickled.
    """
    import multiprocessing

    chosen = multiprocessing.get_start_method(allow_none=True)
    method = chosen or multiprocessing.get_all_start_methods()[0]
    return "fork" if method == "forkserver" else method


def collect_seldom() -> None:
    """For a command. Searching torch's many objects for garbage costs seconds, most at the exit."""
    import atexit
    import gc
    import os

    def leave() -> None:
        gc.freeze()
        sys.stderr.flush()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # or triton lists its objects as leaks

    gc.set_threshold(100_000)
    atexit.register(leave)  # early, so that it runs after the rest


def from_launch_directory(path: str) -> str:
    """Hydra has moved to a new directory, where a relative path no longer leads anywhere."""
    import os

    from hydra.core.hydra_config import HydraConfig

    if HydraConfig.initialized() and not os.path.exists(path):
        meant = os.path.join(HydraConfig.get().runtime.cwd, path)
        return meant if os.path.exists(meant) else path
    return path


def _mend_package(run: Run, module: ModuleType) -> None:
    """As it loads, fairseq sets the root logger to DEBUG, and asks for tensorboardX."""
    import argparse
    import logging
    import warnings
    from pathlib import Path

    if Path(sys.argv[0]).name.startswith("fairseq-"):
        collect_seldom()

    import torch

    # All that a fairseq checkpoint holds beyond plain data, so `weights_only` can stay on.
    torch.serialization.add_safe_globals([argparse.Namespace])
    # About how fairseq is written, which is nothing that a user can mend.
    warnings.filterwarnings("ignore", category=SyntaxWarning, module=r"(.*[/\\])?fairseq\b")
    warnings.filterwarnings("ignore", category=FutureWarning, module=r"fairseq\.")
    warnings.filterwarnings("ignore", r"(?s).*(hydra\.(cc|experimental)|version_base|'pin_memory')")
    warnings.filterwarnings("ignore", "Support for mismatched key_padding_mask")

    speech = logging.getLogger("fairseq.tasks.text_to_speech")
    placeholder = logging.NullHandler()  # with a handler in place, `basicConfig` does nothing
    logging.root.addHandler(placeholder)
    speech.disabled = True
    try:
        run(module)
    finally:
        logging.root.removeHandler(placeholder)
        speech.disabled = False
    _mend_hydra_parser()


def _mend_hydra_parser() -> None:
    """argparse checks help strings, and one of Hydra's is an object that is printed lazily."""
    import argparse
    from unittest.mock import patch

    def unchecked(original: Callable[[], Any]) -> Any:
        with patch.object(argparse.ArgumentParser, "_check_help"):
            return original()

    for name in ("hydra._internal.utils", "hydra.main"):
        wrap(sys.modules[name], "get_args_parser", unchecked)


def _mend_torchscript(run: Run, module: ModuleType) -> None:
    """torch has no `jit.script`. Other libraries test for it, so it is lent to this module only."""
    from unittest.mock import patch

    with patch("torch.jit.script", lambda function: function, create=True):
        run(module)


def _mend_optional_fields(run: Run, module: ModuleType) -> None:
    """The parser looks for the text `Optional[X]`, which prints as `X | None`."""
    from typing import Union

    def interpret(original: Callable[[Any], Any], kind: Any) -> Any:
        optional = isinstance(kind, Union) and type(None) in kind.__args__  # type: ignore[arg-type]
        return kind.__args__[0] if optional else original(kind)

    run(module)
    wrap(module, "interpret_dc_type", interpret)


def _mend_numpy(run: Run, module: ModuleType) -> None:
    """These modules get a view of numpy with two names that it has dropped."""
    import types

    import numpy

    def percentile(values: Any, shares: Any, interpolation: Any = "linear") -> Any:
        return numpy.percentile(values, shares, method=interpolation)

    view = types.ModuleType("numpy")
    vars(view).update(vars(numpy), compat=types.SimpleNamespace(long=int), percentile=percentile)
    run(module)
    vars(module)["np"] = view  # it has numpy's `__getattr__`, for the parts that load late


def _mend_user_dir(run: Run, module: ModuleType) -> None:
    """fairseq looks for our package beside itself, and refuses a second spelling of its path."""
    from importlib import import_module
    from pathlib import Path

    def import_plugin(original: Callable[[Any], None], args: Any) -> None:
        path = Path(getattr(args, "user_dir", None) or "")
        if path.name != PACKAGE or (PACKAGE not in sys.modules and path != Path(PACKAGE)):
            original(args)
        if path.name == PACKAGE:
            import_module(PACKAGE).register()

    run(module)
    wrap(module, "import_user_module", import_plugin)


def _mend_hydra_config(run: Run, module: ModuleType) -> None:
    """Under Hydra, a plugin is imported too late to see the config as it was written."""

    def add_defaults(original: Callable[[Any], None], config: Any) -> None:
        if user_dir := config.common.user_dir:
            if user_dir != PACKAGE:
                config.common.user_dir = from_launch_directory(user_dir)
            sys.modules["fairseq.utils"].import_user_module(config.common)
        if commands := sys.modules.get(f"{PACKAGE}.compat.commands"):
            commands.note_given_flags(config)
        original(config)

    run(module)
    wrap(module, "add_defaults", add_defaults)


def _mend_loader_workers(run: Run, module: ModuleType) -> None:
    """fairseq's batch iterator has no say in how its loader starts workers."""
    from functools import partial
    from unittest.mock import patch

    from torch.utils.data import DataLoader

    def start_epoch(original: Callable[..., Any], batches: Any, *args: Any, **kw: Any) -> Any:
        method = worker_start_method() if batches.num_workers else None
        with patch(
            "torch.utils.data.DataLoader", partial(DataLoader, multiprocessing_context=method)
        ):
            return original(batches, *args, **kw)

    run(module)
    wrap(module.EpochBatchIterator, "_get_iterator_for_epoch", start_epoch)


class _Deferred:
    """A name in a module that is imported only when the name is called or looked into."""

    def __init__(self, module: str, name: str) -> None:
        self._module, self._name = module, name

    def __call__(self, *args: Any, **kw: Any) -> Any:
        return self.__getattr__("__call__")(*args, **kw)

    def __getattr__(self, part: str) -> Any:
        return getattr(getattr(__import__(self._module, fromlist=[self._name]), self._name), part)


def _defer_imports(run: Run, module: ModuleType) -> None:
    """These modules take names from libraries that need seconds to load, and few runs use them."""
    import builtins
    from functools import partial
    from types import ModuleType

    def import_late(name: str, *args: Any, **kw: Any) -> ModuleType:
        if name not in _SLOW:
            return builtins.__import__(name, *args, **kw)
        names = ModuleType(name)
        vars(names)["__getattr__"] = partial(_Deferred, name)
        return names

    vars(module)["__builtins__"] = vars(builtins) | {"__import__": import_late}
    run(module)


_SLOW = ("scipy.stats", "sklearn", "sklearn.metrics", "torch.utils.tensorboard")

MENDS = {
    "fairseq.criterions.sentence_prediction": _defer_imports,
    "fairseq.logging.progress_bar": _defer_imports,
    "fairseq.tasks.audio_classification": _defer_imports,
    "fairseq": _mend_package,
    "fairseq.models.model_utils": _mend_torchscript,
    "fairseq.dataclass.utils": _mend_optional_fields,
    "fairseq.data.data_utils": _mend_numpy,
    "fairseq.data.language_pair_dataset": _mend_numpy,
    "fairseq.data.token_block_dataset": _mend_numpy,
    "fairseq.utils": _mend_user_dir,
    "fairseq.dataclass.initialize": _mend_hydra_config,
    "fairseq.data.iterators": _mend_loader_workers,
}
