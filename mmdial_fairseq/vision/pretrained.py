"""Loading other people's models, and placing them where they run fastest."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.modules.precision import resolve_precision

Placed = TypeVar("Placed", Tensor, nn.Module)


@dataclass(frozen=True)
class Compute:
    device: torch.device
    dtype: torch.dtype

    @classmethod
    def choose(cls, precision: str = "auto", *, cpu: bool = False) -> "Compute":
        """A GPU if there is one, and for `auto`, bfloat16 where the hardware has it."""
        device = torch.device("cuda" if torch.cuda.is_available() and not cpu else "cpu")
        halved = resolve_precision(precision, device) != "fp32"
        return cls(device, torch.bfloat16 if halved else torch.float32)

    def place(self, value: Placed) -> Placed:
        """A network, or a batch of images, in the type and layout that convolutions prefer."""
        return value.to(self.device, self.dtype, memory_format=torch.channels_last)


@contextmanager
def loading(name: str, expected: str) -> Iterator[None]:
    """Hubs and model libraries raise many types of error. Each means: not this name."""
    try:
        yield
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:300]
        raise InputError(
            f"Cannot load {name}. Expected {expected}, by its name or as a local path. ({cause})"
        ) from error


def from_hub(auto_class: str, name: str, expected: str, **options: Any) -> Any:
    """`transformers.AUTO_CLASS.from_pretrained`, never running code that a model ships."""
    import transformers  # seconds to import, and whole-image features do without it

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with loading(name, expected):
        loader = getattr(transformers, auto_class)
        return loader.from_pretrained(name, trust_remote_code=False, **options)
