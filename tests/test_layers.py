"""The fast layers against torch's own."""

import pytest
import torch
from torch.nn import functional as F

from mmdial_fairseq.modules.dropout import Dropout
from mmdial_fairseq.runtime.linear import Linear, linear, pack_weights


@pytest.mark.parametrize("shape", [(300, 200), (10, 30, 200), (3, 200), (0, 200)])
@pytest.mark.parametrize("with_bias", [True, False])
def test_linear_has_the_values_and_gradients_of_torchs(shape, with_bias, monkeypatch):
    monkeypatch.setattr("mmdial_fairseq.runtime.linear.cpu_has", lambda _: True)  # take oneDNN
    torch.manual_seed(0)
    x, weight, bias = (torch.randn(s, requires_grad=True) for s in (shape, (150, 260), (150,)))
    inputs = [x, weight, bias][: 2 + with_bias]
    results = [f(x, weight[:, 60:], bias if with_bias else None) for f in (linear, F.linear)]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
    slope = torch.randn_like(results[0])
    gradients = (torch.autograd.grad(result, inputs, slope) for result in results)
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_drops_its_share_keeps_the_mean_and_follows_the_seed(rate):
    dropout, ones = Dropout(rate), torch.ones(501, 199, requires_grad=True)
    torch.manual_seed(1)
    first, second = dropout(ones), dropout(ones)
    assert (first == 0).float().mean().item() == pytest.approx(rate, abs=0.005)
    assert first.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    assert not first.equal(second)
    assert torch.autograd.grad(first.sum(), ones)[0].equal(first)
    torch.manual_seed(1)
    assert dropout(ones).equal(first)
    assert dropout.eval()(ones) is ones


@torch.no_grad()
def test_int8_rounds_each_row_to_bytes_whatever_else_is_in_the_batch():
    torch.manual_seed(0)
    layer, x = Linear(64, 300, bias=False), torch.randn(9, 64) * torch.logspace(-3, 3, 9)[:, None]
    x[0], x[0, :2] = 0, torch.tensor([1, 0.003])  # the second is below half a step of its row
    layer.weight[:, 0] = 0
    exact = layer(x)
    pack_weights(layer, "int8")
    found = layer(x)
    assert exact[0].all() and not found[0].any()
    errors = (found - exact)[1:].norm(dim=1) / exact[1:].norm(dim=1)
    assert errors.min() > 0.003 and errors.max() < 0.02
    assert torch.equal(found, torch.cat([layer(row[None]) for row in x]))
