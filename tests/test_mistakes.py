"""Ordinary mistakes in fairseq's commands either work or get one line."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from fairseq.models.transformer import TransformerModel

from mmdial_fairseq.errors import InputError
from tests.commands import ROOT, refused, run, words
from tests.openvidial.helpers import DECODER, ENCODER, QUIET, field

STORED = ROOT / "tests/stored/openvidial"
DATA, MODEL = STORED / "data", STORED / "no_visual.pt"
TRAIN = f"{QUIET} --arch no_visual {ENCODER} {DECODER} --optimizer adam --max-update 9"
HYDRA = """
common: {user_dir: mmdial_fairseq}
task: {_name: openvidial, data: data}
model: {_name: no_visual, %s}
criterion: {_name: cross_entropy}
dataset: {batch_size: 4, num_workers: 0}
distributed_training: {distributed_world_size: 1}
optimization: {max_update: 1}
optimizer: {_name: adam}
lr_scheduler: {_name: fixed}
checkpoint: {finetune_from_model: start.pt}
hydra: {run: {dir: run}}
"""


@pytest.mark.parametrize(
    ("command", "flags", "cure"),
    [
        ("generate", "", "Add --path"),
        ("generate", "--path typo.pt", "typo.pt: there is no such checkpoint"),
        ("interactive", f"--path {MODEL}:typo.pt", "typo.pt: there is no such checkpoint"),
        ("validate", "--path typo.pt", "typo.pt: there is no such checkpoint"),
        ("validate", f"--path {MODEL}:{MODEL}", "takes one checkpoint"),
        ("generate", f"--path {MODEL} --constraints", "fairseq-interactive"),
        ("generate", f"--path {MODEL} --lm-path typo.pt", "typo.pt: there is no such checkpoint"),
        ("generate", f"--path {MODEL} --lm-path {MODEL}", "is not a language model"),
        ("generate", f"--path {MODEL} --lm-path {DATA}/dict.txt", "not a checkpoint"),
        ("generate", f"--path {MODEL} --sampling", "--beam 1 --nbest 1"),
        ("interactive", f"--path {MODEL} --sampling", "--beam 1 --nbest 1"),
        ("generate", f"--path {MODEL} --sampling-topk 5", "need --sampling"),
        ("generate", f"--path {MODEL} --diverse-beam-groups 2", "a multiple of"),
        ("generate", f"--path {MODEL} --temperature 0", "above 0"),
        ("generate", f"--path {MODEL} --min-len 9 --max-len-b 5", "--min-len cannot"),
        ("generate", f"--path {MODEL} --beam-stop last", "best or first"),
        ("generate", f"--path {MODEL} --replace-unk", "Leave it out"),
        ("generate", f"--path {MODEL} --print-step", "not available"),
    ],
)
def test_evaluating(command, flags, cure):
    message = refused(f"fairseq-{command}", DATA, QUIET, flags)
    assert cure in message.strip().splitlines()[-1]


@pytest.mark.parametrize(
    ("flags", "cure"),
    [
        ("", "add --batch-size"),
        ("--batch-size 4 --lr 1e30", "Training diverged: gradients are Nan/Inf. Lower --lr"),
        ("--batch-size 4 --restore-file typo.pt", "typo.pt: there is no such checkpoint"),
        ("--batch-size 4 --finetune-from-model typo.pt", "typo.pt: there is no such checkpoint"),
        pytest.param(
            "--batch-size 4 --distributed-world-size 2",
            "--distributed-no-spawn",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU"),
        ),
    ],
)
def test_training(flags, cure, tmp_path):
    message = refused("fairseq-train", DATA, TRAIN, flags, "--save-dir", tmp_path)
    assert cure in message.strip().splitlines()[-1]


def test_validate_and_interactive_choose_their_own_batches():
    assert run("fairseq-validate", DATA, QUIET, "--path", MODEL).last("valid_loss") > 0
    flags = f"--path {MODEL} --batch-size 2 --max-len-b 3"
    assert len(field(run("fairseq-interactive", DATA, QUIET, flags, stdin="a\nb\n").out, "D")) == 2


def test_a_language_model_from_fairseq_joins_the_search(tmp_path):
    """It has learnt one sentence, so at a high weight that is the reply."""
    symbols = [line.split()[0] for line in (DATA / "dict.txt").read_text().splitlines()[-3:]]
    (tmp_path / "text").write_text(f"{' '.join(symbols)}\n" * 8)
    corpus = f"--trainpref {tmp_path}/text --validpref {tmp_path}/text --destdir {tmp_path}/bin"
    run(f"fairseq-preprocess --only-source --srcdict {DATA}/dict.txt {corpus}")
    run(
        f"fairseq-train {tmp_path}/bin --task language_modeling --arch transformer_lm {DECODER}",
        "--decoder-embed-dim 16 --decoder-ffn-embed-dim 16 --sample-break-mode eos --batch-size 8",
        f"--optimizer adam --lr 3e-2 --max-update 40 --save-interval 40 --save-dir {tmp_path}",
        "--disable-validation --num-workers 0",
    )
    flags = f"--path {MODEL} --lm-path {tmp_path}/checkpoint_last.pt --lm-weight 5 --max-len-b 9"
    printed = run("fairseq-generate", DATA, QUIET, flags).out
    assert set(field(printed, "H").values()) == {" ".join(symbols)}


def test_fairseqs_hub_points_to_ours():
    hub = TransformerModel.from_pretrained(str(STORED), MODEL.name, str(DATA))
    with pytest.raises(InputError, match=r"mmdial_fairseq\.load"):
        hub.translate("Who am I?")


def test_hydra_finds_relative_paths_and_knows_which_flags_its_file_gives(tmp_path):
    def train(model):
        (tmp_path / "tiny.yaml").write_text(HYDRA % model)
        command = [Path(sys.executable).with_name("fairseq-hydra-train"), "-cd", ".", "-cn", "tiny"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    shutil.copytree(DATA, tmp_path / "data")
    shutil.copy(MODEL, tmp_path / "start.pt")
    done = train("encoder_layers: 3")  # the default, but not the checkpoint's
    assert done.returncode and "Traceback" not in done.stderr
    assert "--encoder-layers is 3 here, but 1 in" in done.stderr
    assert train("dropout: 0.25").returncode == 0
    saved = torch.load(tmp_path / "run/checkpoints/checkpoint_last.pt")["cfg"]["model"]
    assert (saved["encoder_layers"], saved["dropout"]) == (1, 0.25)


def test_a_fault_in_a_spawned_rank_is_one_line(tmp_path):
    (tmp_path / "train.py").write_text(
        "import torch, fairseq_cli.train\n"
        "if __name__ == '__main__':\n"
        "    torch.cuda.device_count = lambda: 2\n"
        "    fairseq_cli.train.cli_main()\n"
    )
    ranks = f"--distributed-world-size 2 --distributed-init-method file://{tmp_path}/ranks"
    flags = f"{ranks} --distributed-backend gloo --cpu --batch-size 4 --valid-subset typo"
    _, *flags = words("fairseq-train", DATA, TRAIN, flags)
    done = subprocess.run(
        [sys.executable, "train.py", *flags],
        cwd=tmp_path,
        env=os.environ,
        capture_output=True,
        text=True,
    )
    assert done.returncode and "Traceback" not in done.stderr
    assert "no split 'typo'" in done.stderr.strip().splitlines()[-1]
