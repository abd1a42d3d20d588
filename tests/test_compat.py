"""The patches for fairseq's traps."""

import pickle
import shutil
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
import torch
from fairseq import checkpoint_utils, utils
from fairseq.optim.adam import Adam

import mmdial_fairseq
from mmdial_fairseq.checkpoints import load_checkpoint
from mmdial_fairseq.compat.adam import fuse_adam
from mmdial_fairseq.demo.openvidial_scenes import write_corpus
from mmdial_fairseq.errors import InputError
from tests.commands import ROOT, refused


def test_fused_adam_makes_fairseqs_update_and_keeps_its_state():
    def train(fused_from):
        torch.manual_seed(0)
        params = [torch.nn.Parameter(torch.randn(shape)) for shape in [(5, 3), (4,), (2,)]]
        adam = Adam(params, lr=0.1, eps=1e-2, weight_decay=0.1)
        for step in range(6):
            if step == fused_from:
                fuse_adam(Namespace(optimizer=adam, params=params))
                assert type(adam) is not Adam
            for number, param in enumerate(params):  # the last one misses some updates
                param.grad = None if number == 2 and step % 2 else torch.randn_like(param) / 10
            adam.step()
        return params, adam.state_dict()["state"]

    for fused_from in (0, 3):
        torch.testing.assert_close(train(fused_from), train(None))


def test_the_plugin_may_be_named_by_any_spelling_of_its_path(tmp_path):
    (tmp_path / "mmdial_fairseq").symlink_to(Path(mmdial_fairseq.__file__).parent)
    utils.import_user_module(Namespace(user_dir=str(tmp_path / "mmdial_fairseq")))
    with pytest.raises(FileNotFoundError):
        utils.import_user_module(Namespace(user_dir=str(tmp_path / "another_plugin")))


class Harmless:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_loading_a_checkpoint_runs_no_code_from_it(tmp_path):
    mark, path = tmp_path / "ran", tmp_path / "model.pt"
    pickle.loads(pickle.dumps(Harmless(mark)))
    mark.unlink()  # so it would show
    torch.save({"model": Harmless(mark)}, path)
    for load in (load_checkpoint, checkpoint_utils.load_checkpoint_to_cpu):
        with pytest.raises(InputError, match="could run code"):
            load(str(path))
    stored = ROOT / "tests/stored/openvidial/data"
    assert "could run code" in refused("fairseq-generate", stored, "--task openvidial --path", path)
    assert not mark.exists()


@pytest.mark.parametrize(
    "name",
    [
        "openvidial/data/train.ids.npy",
        "visdial/data/elmo.npy",
        "visdial/data/train.dialogs/truth.npy",
        "raw/train.features.npy",
    ],
)
def test_loading_a_data_file_runs_no_code_from_it(tmp_path, name):
    shutil.copytree(ROOT / "tests/stored", tmp_path, dirs_exist_ok=True)
    write_corpus(tmp_path / "raw", {"train": 1}, images=False)
    mark, path = tmp_path / "ran", tmp_path / name
    np.save(path, np.array([Harmless(mark)]))
    np.load(path, allow_pickle=True)
    mark.unlink()  # so it would show
    if name.startswith("raw"):
        message = refused("mmdial prepare openvidial", tmp_path / "raw", tmp_path / "new")
    else:
        message = refused("mmdial check", tmp_path / name.partition("/")[0] / "data")
    assert path.name in message
    assert not mark.exists()


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "no such checkpoint"),
        (lambda path: path.write_bytes(b""), "cut off"),
        (
            lambda path: path.write_bytes(
                (ROOT / "tests/stored/openvidial/no_visual.pt").read_bytes()[:999]
            ),
            "cut off",
        ),
        (lambda path: torch.save({"weight": torch.ones(1)}, path), "not a fairseq checkpoint"),
        (lambda path: torch.save({"model": {}, "task_state": {}}, path), "not trained with mmdial"),
    ],
)
def test_a_bad_checkpoint_is_named(tmp_path, write, message):
    write(tmp_path / "model.pt")
    with pytest.raises(InputError, match=f"model.pt.*{message}"):
        load_checkpoint(tmp_path / "model.pt")
