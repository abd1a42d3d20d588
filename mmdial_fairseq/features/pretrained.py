"""Loading other people's models, and placing them where they run fastest."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.runtime.convolutions import fuse_blocks
from mmdial_fairseq.runtime.cpu import has_onednn
from mmdial_fairseq.runtime.precision import resolve_precision


@dataclass(frozen=True)
class Compute:
    device: torch.device
    precision: str

    @classmethod
    def choose(cls, precision: str = "auto", *, cpu: bool = False) -> Compute:
        """A GPU if there is one, and for `auto`, bfloat16 where the hardware has it."""
        device = torch.device("cuda" if torch.cuda.is_available() and not cpu else "cpu")
        return cls(device, resolve_precision(precision, device))

    @property
    def dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.precision == "bf16" else torch.float32

    @property
    def exact(self) -> Compute:
        """For a network that chooses boxes or words: rounding would change what it chooses."""
        return replace(self, precision="fp32")

    def ready(self, network: nn.Module) -> Any:
        """The network, changed in place for inference only."""
        if self.device.type == "cpu" and has_onednn(self.dtype):
            fuse_blocks(network)
        return network.eval().to(self.device, self.dtype).to(memory_format=torch.channels_last)

    def place(self, images: Tensor) -> Tensor:
        return images.to(self.device, self.dtype, memory_format=torch.channels_last)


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


def model_from_hub(auto_class: str, name: str, expected: str) -> nn.Module:
    """Refuses a model with part of its weights missing, which transformers would make up."""
    model, report = from_hub(auto_class, name, expected, output_loading_info=True)
    if missing := sorted(key for key in report["missing_keys"] if "pooler." not in key):
        raise InputError(f"{name} has no weights for {missing[0]}. Expected {expected}.")
    return model
