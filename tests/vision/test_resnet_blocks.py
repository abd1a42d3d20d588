import pytest
import timm
import torch
import torchvision

from mmdial_fairseq.runtime.convolutions import fuse_blocks
from mmdial_fairseq.runtime.cpu import has_onednn

pytestmark = pytest.mark.skipif(not has_onednn(), reason="blocks are fused only with oneDNN")
SMALL = {"layers": [2, 1, 1, 1], "channels": [8, 16, 16, 16], "zero_init_last": False}


def torchvision_resnet():
    resnet = torchvision.models.resnet
    frozen = torchvision.ops.FrozenBatchNorm2d
    return resnet.ResNet(resnet.Bottleneck, [2, 1, 1, 1], norm_layer=frozen)


@pytest.mark.parametrize(
    ("build", "fused"),
    [
        (lambda: timm.create_model("resnet18", **SMALL), 5),
        (lambda: timm.create_model("resnet50", output_stride=16, **SMALL), 5),
        (lambda: timm.create_model("resnet50d", **SMALL), 2),
        (lambda: timm.create_model("resnet50", act_layer="silu", **SMALL), 0),
        (lambda: timm.create_model("seresnet50", **SMALL), 0),
        (torchvision_resnet, 5),
    ],
    ids=["basic", "dilated", "pooled shortcut", "silu", "attention", "torchvision"],
)
@torch.no_grad()
def test_fusing_changes_no_output(build, fused):
    torch.manual_seed(0)
    network = build().eval()
    for tensor in network.state_dict().values():
        if tensor.ndim == 1:
            tensor.uniform_(0.5, 1)
    batches = [torch.randn(2, 3, 40, 64), torch.randn(1, 3, 33, 33)]
    expected = [network(batch) for batch in batches]
    fuse_blocks(network)
    assert sum(hasattr(module, "shortcut") for module in network.modules()) == fused
    for batch, output in zip(batches, expected, strict=True):
        torch.testing.assert_close(network(batch), output, atol=1e-3, rtol=1e-3)
