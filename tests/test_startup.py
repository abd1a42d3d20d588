"""The start-up hook, in new interpreters: fairseq's own commands, with and without the plugin."""

import json
import pickle
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mmdial_fairseq.data.dataset import PathPickler
from mmdial_fairseq.data.openvidial.replies import ReplyDataset, Window
from mmdial_fairseq.data.openvidial.turns import TurnImages, Turns
from tests.commands import ROOT, words
from tests.openvidial.helpers import DECODER, ENCODER, TRAIN, arch_flags, field, weights
from tests.symbols import numbered_words

BIN = Path(sys.executable).parent
STORED = ROOT / "tests/stored/openvidial/data"


def quietly(*argv, cwd=None, stdin=""):
    """What a command that succeeds prints. It must give no warning."""
    done = subprocess.run(argv, cwd=cwd, input=stdin, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
    assert "Warning" not in done.stderr, done.stderr
    assert "tensorboardX" not in done.stdout + done.stderr
    assert "DEBUG" not in done.stdout + done.stderr
    return done.stdout


def test_a_program_that_never_imports_fairseq_loads_one_small_module():
    code = "import sys; old = set(sys.modules); import _mmdial_fairseq_startup as hook"
    site = str(next(BIN.parent.glob("lib/*/site-packages")))
    code = f"import sys; sys.path.append({site!r}); {code}; hook.install()"
    loaded = quietly(sys.executable, "-S", "-c", f"{code}; print(*set(sys.modules) - old)")
    assert loaded.split() == ["_mmdial_fairseq_startup"]


def test_a_plain_import_leaves_torch_and_logging_as_they_were():
    code = """
import logging, sys, torch
state = lambda: (getattr(torch.jit, "script", None), logging.root.level, logging.root.handlers[:])
before = state()
import fairseq
print(before == state(), "mmdial_fairseq" in sys.modules)
"""
    assert quietly(sys.executable, "-c", code) == "True False\n"


def test_slow_libraries_load_only_when_fairseq_calls_them():
    code = """
import sys, fairseq
from fairseq.criterions.sentence_prediction import acc_and_f1, pearson_and_spearman
from fairseq.tasks.audio_classification import sklearn_metrics
import numpy as np
print(*sys.modules.keys() & {"sklearn", "scipy.stats", "tensorboard"}, end="|")
print(acc_and_f1(np.array([1, 1, 0]), np.array([1, 0, 1]))["f1"], end="|")
print(pearson_and_spearman([1, 2, 3], [9, 2, 1])["spearmanr"], sklearn_metrics.auc([0, 1], [0, 1]))
"""
    assert quietly(sys.executable, "-c", code) == "|0.5|-1.0 0.5\n"


def test_a_stock_translation_model_goes_through_every_command(tmp_path):
    def command(line, stdin=""):
        name, *flags = line.split()
        return quietly(BIN / f"fairseq-{name}", *flags, cwd=tmp_path, stdin=stdin)

    pairs = {"one two": "eins zwei", "three": "drei", "two one": "zwei eins", "four": "vier"}
    (tmp_path / "text.en").write_text("\n".join([*pairs] * 4) + "\n")
    (tmp_path / "text.de").write_text("\n".join([*pairs.values()] * 4) + "\n")
    command("preprocess -s en -t de --trainpref text --validpref text --testpref text --workers 2")
    command(
        f"train data-bin --arch transformer {ENCODER} {DECODER} --optimizer adam --lr 1e-2 "
        "--num-batch-buckets 2 --max-tokens 64 "
        "--dropout 0 --batch-size 8 --max-update 80 --save-interval 40 --validate-interval 40 "
        "--tensorboard-logdir events --distributed-world-size 1"
    )
    assert EventAccumulator(str(tmp_path / "events/train")).Reload().Scalars("loss")[-1].value < 0.5
    model = "data-bin --path checkpoints/checkpoint_last.pt"
    assert "| valid |" in command(
        f"validate {model} --task translation --max-tokens 64 --log-format simple"
    )
    assert set(field(command(f"generate {model} --beam 1"), "D").values()) == set(pairs.values())
    assert field(command(f"interactive {model} --beam 1", "two one\n"), "D") == {0: "zwei eins"}
    stack = {"layers": 1, "embed_dim": 16}
    config = {
        "task": {"_name": "translation", "data": f"{tmp_path}/data-bin"},
        "model": {"_name": "transformer", "encoder": stack, "decoder": stack},
        "criterion": {"_name": "cross_entropy"},
        "optimizer": {"_name": "adam"},
        "lr_scheduler": {"_name": "fixed"},
        "dataset": {"batch_size": 8},
        "optimization": {"max_update": 1},
        "checkpoint": {"save_dir": f"{tmp_path}/hydra"},
        "distributed_training": {"distributed_world_size": 1},
    }
    (tmp_path / "stock.yaml").write_text(json.dumps(config))
    command("hydra-train --config-dir . --config-name stock")
    assert (tmp_path / "hydra/checkpoint_last.pt").exists()


def train_from_a_script(folder, preamble, flags):
    folder.mkdir()
    script = f"""
import multiprocessing, torch
from fairseq_cli.train import cli_main
if __name__ == "__main__":
    {preamble}
    cli_main()
"""
    (folder / "train.py").write_text(script)
    flags = words("fairseq-train", STORED, TRAIN, arch_flags("fine_visual"), "--cpu", flags)
    quietly(sys.executable, "train.py", *flags[1:], cwd=folder)
    return weights(folder / "checkpoints/checkpoint_last.pt")


def test_spawned_ranks_with_spawned_loader_workers_train_as_one_process_does(tmp_path):
    """fairseq spawns a rank for each GPU that it counts, and theirs are the spawned workers."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    common = "--batch-size 2 --max-update 2 --dropout 0 --disable-validation --num-workers 1"
    spawned = train_from_a_script(
        tmp_path / "spawned",
        "torch.cuda.device_count = lambda: 2",
        f"{common} --distributed-world-size 2 --distributed-backend gloo --ddp-backend legacy_ddp "
        f"--distributed-init-method tcp://127.0.0.1:{port}",
    )
    alone = train_from_a_script(
        tmp_path / "alone", "pass", f"{common} --distributed-world-size 1 --update-freq 2"
    )
    torch.testing.assert_close(spawned, alone, atol=1e-3, rtol=0)


def test_a_large_dataset_is_pickled_as_paths(tmp_path):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "tokens.npy", rng.integers(4, 99, 1_000_007))
    tokens = np.asarray(np.load(tmp_path / "tokens.npy", mmap_mode="r"))[7:]
    turns = Turns(
        tokens, 5 * np.arange(200_001), numbered_words(), np.arange(200_000), np.full(20_000, 10)
    )
    dataset = ReplyDataset(turns, np.arange(1, 200_000), Window(3, 1024), TurnImages({}, 0))
    sent = pickle.dumps(dataset)
    assert len(sent) < 3000
    assert str(tmp_path / "tokens.npy").encode() in sent
    assert pickle.dumps(dataset) == sent  # nothing is saved twice
    picked = rng.integers(len(dataset), size=20)
    torch.testing.assert_close(pickle.loads(sent).collater(picked), dataset.collater(picked))


@pytest.mark.parametrize("part", [np.s_[:], np.s_[3:], np.s_[::2], np.s_[:, 1:], np.s_[:2]])
@pytest.mark.parametrize("order", "CF")
def test_any_part_of_a_mapped_array_arrives_whole(tmp_path, part, order):
    np.save(tmp_path / "a.npy", np.arange(90_000).reshape(300, 300).copy(order))
    array, pickler = np.load(tmp_path / "a.npy", mmap_mode="r")[part], PathPickler()
    assert np.array_equal(pickle.loads(pickler.dumps(array)), array)


def test_a_command_that_stops_short_says_why_and_leaves_no_partial_file(scenes, tmp_path):
    """In a process of its own, since it leaves without collecting its garbage."""
    (plugin := tmp_path / "failing").mkdir()
    (plugin / "__init__.py").write_text(
        "import mmdial_fairseq\n"
        "from mmdial_fairseq.scoring.scorer import SCORERS, FunctionScorer\n"
        "mmdial_fairseq.register()\n"
        "SCORERS['failing'] = lambda: FunctionScorer(lambda *_: 1 / 0)\n"
    )
    flags = f"{scenes}/data --user-dir {plugin} --task openvidial --mi-terms failing --cpu"
    files = f"--path {scenes}/NV/checkpoint_best.pt --nbest-out {tmp_path}/n.jsonl"
    argv = [BIN / "fairseq-generate", *f"{flags} {files}".split()]
    done = subprocess.run(argv, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.endswith("ZeroDivisionError: division by zero\n")
    assert [path.name for path in tmp_path.iterdir()] == ["failing"]
