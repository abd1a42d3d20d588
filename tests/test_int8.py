"""`--precision int8`, against integer arithmetic written out."""

import pytest
import torch

from mmdial_fairseq.runtime.cpu import cpu_has, has_onednn
from mmdial_fairseq.runtime.linear import Linear, pack_weights
from tests.commands import run
from tests.openvidial.helpers import GENERATE, field

LEVELS = 63 if has_onednn() and not cpu_has("avx512_vnni") else 127


@torch.no_grad()
def test_weights_and_inputs_are_rounded_to_whole_steps():
    """Each row's largest value makes its step 1, so the others must round to whole numbers."""
    layer = Linear(64, 2, bias=False)
    layer.weight.copy_(torch.tensor([[LEVELS, *[1.4] * 63], [LEVELS, *[2.6] * 63]]))
    x = torch.tensor([[0, 126.5, *[100] * 62], [0, 126.5, *[2.6] * 62]])
    expected = (x + 0.5).floor() @ layer.weight.round().T
    exact = layer(x)

    pack_weights(layer, "int8")

    torch.testing.assert_close(layer(x).float(), expected, rtol=0.005, atol=0)
    assert (exact[0] / expected[0] - 1).abs().min() > 0.1


@pytest.mark.parametrize("seed", range(3))
@torch.no_grad()
def test_a_row_gives_the_same_alone_as_beside_much_larger_ones(seed):
    torch.manual_seed(seed)
    layer, x = Linear(96, 40), torch.randn(7, 96) * torch.logspace(-2, 2, 7)[:, None]
    pack_weights(layer, "int8")
    assert torch.equal(layer(x), torch.cat([layer(row[None]) for row in x]))


def test_replies_do_not_depend_on_the_batch_size(scenes):
    def replies(size):
        model = ("--path", scenes / "FV/checkpoint_best.pt", "--precision int8 --cpu --batch-size")
        return field(run("fairseq-generate", scenes / "data", GENERATE, *model, size).out, "D")

    assert replies(3) == replies(64)
