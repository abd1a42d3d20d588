"""Where torch lacks its private oneDNN operators, as on ARM or a Mac, the results are the same."""

import copy
import re
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import timm
import torch

from mmdial_fairseq.features.compute import Compute
from mmdial_fairseq.runtime.cpu import OPERATORS, has_onednn
from mmdial_fairseq.runtime.linear import Linear, pack_weights
from tests.commands import ROOT

EACH = [(library, name) for library, names in OPERATORS.items() for name in names]


@contextmanager
def torch_without(library, missing):
    """That operator is gone, and the others of its library fail if they are called."""
    rest = SimpleNamespace(**{name: None for name in OPERATORS[library] if name != missing})
    has_onednn.cache_clear()
    try:
        with patch.object(torch.ops, library, rest):
            yield
    finally:
        has_onednn.cache_clear()


@pytest.mark.parametrize("missing", EACH, ids=lambda each: each[1])
@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-5), ("bf16", 0.02), ("int8", 0.03)])
def test_a_linear_layer_trains_and_infers(missing, precision, error):
    def results(layer):
        (gradient,) = torch.autograd.grad(layer(x).square().mean(), layer.weight)
        pack_weights(layer, precision)
        with torch.no_grad():
            return gradient, layer(x).float()

    torch.manual_seed(0)
    layer, x = Linear(256, 128), torch.randn(200, 256)
    expected = results(copy.deepcopy(layer))
    with torch_without(*missing):
        torch.testing.assert_close(results(layer), expected, atol=error, rtol=0)


@torch.no_grad()
def test_a_backbone_extracts():
    torch.manual_seed(0)
    network = timm.create_model("resnet18", channels=[8, 16, 16, 16], zero_init_last=False)
    compute, images = Compute.choose("fp32", cpu=True), torch.randn(2, 3, 64, 64)
    expected = compute.ready(copy.deepcopy(network))(compute.place(images))
    with torch_without("mkldnn", "_convolution_pointwise"):
        found = compute.ready(network)(compute.place(images))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_the_source_calls_no_private_operator_that_is_not_listed():
    source = "".join(path.read_text() for path in (ROOT / "mmdial_fairseq").rglob("*.py"))
    assert set(re.findall(r"\b(mkldnn|onednn)\.((?:_|qlinear|qconv)\w+)", source)) == set(EACH)
    assert re.findall(r"\btorch(?:\.cpu|\.cuda)?\._(?!_)\w+", source) == []
