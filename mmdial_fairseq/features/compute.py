"""Placing a network where it runs fastest."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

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
