"""The slow imports, done once in the process that `runner` forks commands from."""

import importlib

import mmdial_fairseq

mmdial_fairseq.register()
importlib.import_module("torch._dynamo")  # optimizers import it
