"""The Python API leaves the program that calls it as it was."""

import subprocess
import sys

from tests.commands import ROOT

PROGRAM = """
import logging, os, random, sys
import numpy as np, torch

def gives_back_memory():
    resident = lambda: int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    block = np.ones(2**28, np.uint8)
    held = resident()
    del block
    return held - resident() > 2**27

def state():
    return {
        "handlers": logging.root.handlers[:],
        "levels": [logging.getLogger(name).level for name in ("", "fairseq", "mmdial_fairseq")],
        "excepthook": sys.excepthook,
        "random": (torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()),
        "python's random": random.getstate(),
        "torch": (torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype()),
        "allocator": gives_back_memory(),
        "directory": os.getcwd(),
    }

logging.basicConfig(level=logging.ERROR)
before = state()
import mmdial_fairseq
model = mmdial_fairseq.load("openvidial/no_visual.pt", backward_model="openvidial/backward_text.pt")
model.reply(["Hello."])
print(before["allocator"], [name for name, value in state().items() if value != before[name]])
"""


def test_loading_and_replying_change_nothing_and_print_nothing():
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=ROOT / "tests/stored", capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("True []\n", "")
