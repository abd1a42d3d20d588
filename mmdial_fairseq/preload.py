"""The slow imports, done once in the process that `runner` forks commands from."""

from unittest.mock import patch

import torch

import mmdial_fairseq

# As it loads, fairseq counts the GPUs, to train on all of them by default. Our commands run side by
# side, and on a MIG slice counting starts CUDA, which no fork of this process could then use.
with patch("torch.cuda.device_count", return_value=1):
    mmdial_fairseq.register()
torch.optim.SGD([torch.zeros(1)])  # the first optimizer imports torch's compiler
