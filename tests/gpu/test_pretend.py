"""The pretend device catches what it says that it catches."""

import subprocess
import sys
from unittest.mock import patch

import pytest
import torch

from mmdial_fairseq.modules.transformer import softmax
from mmdial_fairseq.modules.transformer.packing import Packing
from tests.gpu import pretend
from tests.gpu.launch import command
from tests.openvidial.helpers import TRAIN, arch_flags


def train_with_a_fault(direction, *flags):
    def make_packing(self, lengths, original=Packing.__init__):
        original(self, lengths)
        self.bias = self.bias.cpu()

    def go_back(ctx, grad, original=softmax._Pick.backward):
        return original(ctx, grad * torch.ones(len(grad)))

    faults = {
        "forward": (Packing, "__init__", make_packing),
        "backward": (softmax._Pick, "backward", staticmethod(go_back)),
    }
    with patch.object(*faults[direction]):
        return command("fairseq-train", *flags)


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_a_tensor_left_on_the_host_is_caught(machine, spoken, direction):
    flags = spoken, TRAIN, arch_flags("no_visual"), "--max-update 1 --no-save"
    assert machine.call(train_with_a_fault, direction, *flags, gpus=0).code == 0
    assert "on the same device" in machine.call(train_with_a_fault, direction, *flags).err


def check_what_waits_and_what_fails():
    x, host = torch.ones(2, 2, device="cuda"), torch.ones(2, 2)
    waiting = [x.tolist, x.cpu, x.nonzero, x.unique, x.sum().item, host.cuda, lambda: x[x > 0]]
    waiting += [lambda: x.new_tensor([1]), lambda: x[[0]], lambda: bool(x[0, 0])]
    free = [x.sum, lambda: host.cuda(non_blocking=True), lambda: x[x.long()]]
    for action in [*waiting, *free]:
        with pretend.counting() as tally:
            action()
        assert tally.waits.total() == (action in waiting), action
    with pytest.raises(RuntimeError, match="only on a CPU"):
        torch.ops.mkldnn._linear_pointwise(x, x, None, "none", [], "")
    with pytest.raises(RuntimeError, match="same device"):
        host[x.long()]
    with pytest.raises((RuntimeError, TypeError), match="numpy"):
        x.numpy()
    with torch.autocast("cuda", torch.bfloat16):
        assert ((x @ x).dtype, (x @ x).exp().dtype) == (torch.bfloat16, torch.float32)
        assert torch.nn.LSTM(2, 2).cuda()(x)[0].dtype == torch.float16


def test_waits_are_counted_and_autocast_is_cudas(machine):
    machine.call(check_what_waits_and_what_fails)


FORK_SERVER = """
import torch

def start_cuda(*args):
    raise SystemExit("CUDA was started")

torch.cuda.device_count = torch.cuda.is_available = torch._C._cuda_getDeviceCount = start_cuda
import mmdial_fairseq.preload
from fairseq.dataclass.configs import DistributedTrainingConfig

assert DistributedTrainingConfig().distributed_world_size == 1
assert torch.cuda.device_count is start_cuda
"""


def test_the_fork_server_leaves_cuda_alone_and_gives_a_command_one_gpu():
    subprocess.run([sys.executable, "-c", FORK_SERVER], check=True)
