"""Dropout that is cheap on a CPU."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

_LEVELS = 2**16


class Dropout(nn.Module):
    """`nn.Dropout`, with its mask cut from wide random integers where torch's is slow.

    The mask follows torch's seed, and the rate is exact to one part in 65,536.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.rate == 0:
            return x
        if x.device.type != "cpu" or self.rate >= 1:
            return F.dropout(x, self.rate)
        source = np.random.SFC64(int(torch.randint(2**62, ())))
        draws = source.random_raw(-(-x.numel() // 4)).view(np.uint16)[: x.numel()]
        kept = (draws >= int(self.rate * _LEVELS)).view(np.uint8)
        mask = torch.from_numpy(kept).view(x.shape).to(x.dtype)
        return (x * mask).mul_(1 / (1 - self.rate))

    def extra_repr(self) -> str:
        return f"rate={self.rate}"
