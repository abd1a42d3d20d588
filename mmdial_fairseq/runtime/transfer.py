"""Moving small arrays to and from a device, with as few waits for it as can be."""

import numpy as np
import torch
from torch import Tensor


def upload(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """The host does not wait for the device to finish its earlier work."""
    return torch.as_tensor(values).to(device, non_blocking=True)


def download(*tensors: Tensor) -> list[np.ndarray]:
    """Float32 and integer tensors of one shape, in one wait. Integers must be below 2 ** 24."""
    rows = torch.stack(tensors).cpu().numpy()
    return [
        row if tensor.is_floating_point() else row.astype(np.int64)
        for row, tensor in zip(rows, tensors, strict=True)
    ]
