"""The slow imports, done once in the process that `runner` forks commands from."""

import torch

import mmdial_fairseq

mmdial_fairseq.register()
torch.optim.SGD([torch.zeros(1)])  # the first optimizer imports torch's compiler
