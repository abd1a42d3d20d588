"""The slow imports, done once and quietly in the process that `runner` forks commands from."""

import importlib
import logging
import warnings

_quiet = logging.NullHandler()  # with a handler in place, fairseq's `basicConfig` calls do nothing
logging.root.addHandler(_quiet)
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    for _module in ("fairseq", "torch._dynamo"):  # optimizers import the second
        importlib.import_module(_module)
logging.root.removeHandler(_quiet)
importlib.import_module("mmdial_fairseq").register()
