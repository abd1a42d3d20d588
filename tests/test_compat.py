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
from fairseq.optim.amp_optimizer import AMPOptimizer
from fairseq.optim.sgd import SGD

import mmdial_fairseq
from mmdial_fairseq.checkpoint.loading import load_checkpoint
from mmdial_fairseq.compat.optimizers import fuse_adam, step
from mmdial_fairseq.demo.openvidial_scenes import write_corpus
from mmdial_fairseq.errors import InputError
from tests.commands import ROOT, refused

MODEL = ROOT / "tests/stored/openvidial/no_visual.pt"


def test_fused_adam_makes_fairseqs_update_and_keeps_its_state():
    def train(fused_from):
        torch.manual_seed(0)
        params = [torch.nn.Parameter(torch.randn(shape)) for shape in [(5, 3), (4,), (2,)]]
        adam = Adam(params, lr=0.1, eps=1e-2, weight_decay=0.1)
        for update in range(6):
            if update == fused_from:
                fuse_adam(Namespace(optimizer=adam, params=params))
                assert type(adam) is not Adam
            for number, param in enumerate(params):  # the last one misses some updates
                param.grad = None if number == 2 and update % 2 else torch.randn_like(param) / 10
            adam.step()
        return params, adam.state_dict()["state"]

    for fused_from in (0, 3):
        torch.testing.assert_close(train(fused_from), train(None))


def test_amp_gives_the_optimizer_the_true_gradient():
    weight = torch.nn.Parameter(torch.zeros(1))
    flags = Namespace(lr=[1.0], momentum=0, weight_decay=0)
    common = Namespace(fp16_init_scale=128, min_loss_scale=1e-4)
    amp = AMPOptimizer(Namespace(optimizer=flags, common=common), [weight], SGD(flags, [weight]))
    amp._grad_scaler = torch.amp.GradScaler("cpu", init_scale=128)  # CUDA's is off without a GPU
    amp.backward(3 * weight.sum())
    assert amp.clip_grad_norm(0) == 3
    step(amp)
    assert weight.item() == -3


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
            lambda path: path.write_bytes(MODEL.read_bytes()[:999]),
            "cut off",
        ),
        (lambda path: torch.save({"weight": torch.ones(1)}, path), "not a fairseq checkpoint"),
        (
            lambda path: torch.save({**torch.load(MODEL), "task_state": {}}, path),
            "not trained with mmdial",
        ),
    ],
)
def test_a_bad_checkpoint_is_named(tmp_path, write, message):
    write(tmp_path / "model.pt")
    with pytest.raises(InputError, match=f"model.pt.*{message}"):
        load_checkpoint(tmp_path / "model.pt")
