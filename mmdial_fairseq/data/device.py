"""Moving batches, outside fairseq's commands."""

from fairseq.utils import apply_to_sample
from torch import nn

from mmdial_fairseq.modules.precision import device_of


def beside[T](model: nn.Module, batch: T) -> T:
    """The batch, on the model's device."""
    device = device_of(model)
    return apply_to_sample(lambda tensor: tensor.to(device), batch)
