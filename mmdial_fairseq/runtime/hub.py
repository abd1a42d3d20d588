"""Loading other people's models, by their names on the Hugging Face hub or from folders."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from mmdial_fairseq.errors import InputError


@contextmanager
def loading(name: str, expected: str) -> Iterator[None]:
    """Hubs and model libraries raise many types of error. Each means: not this name."""
    try:
        with torch.random.fork_rng(devices=[]):  # a network is built with random weights first
            yield
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:300]
        raise InputError(
            f"Cannot load {name}. Expected {expected}, by its name or as a local path. ({cause})"
        ) from error


def from_hub(auto_class: str, name: str, expected: str, **options: Any) -> Any:
    """`transformers.AUTO_CLASS.from_pretrained`, never running code that a model ships."""
    import transformers  # seconds to import, and whole-image features do without it

    with loading(name, expected), _quiet(transformers.logging):
        loader = getattr(transformers, auto_class)
        return loader.from_pretrained(name, trust_remote_code=False, **options)


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    """These settings hold for the whole process, which may be a caller's."""
    verbosity = logging.get_verbosity()
    hook = logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


def model_from_hub(auto_class: str, name: str, expected: str) -> Any:
    """Refuses a model with part of its weights missing, which transformers would make up."""
    model, report = from_hub(auto_class, name, expected, output_loading_info=True)
    if missing := sorted(key for key in report["missing_keys"] if "pooler." not in key):
        raise InputError(f"{name} has no weights for {missing[0]}. Expected {expected}.")
    return model
