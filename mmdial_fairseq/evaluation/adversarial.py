"""Adversarial evaluation (section 6.2): train a judge on valid, and see who fools it on test."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import torch

import mmdial_fairseq
from mmdial_fairseq import runner
from mmdial_fairseq.checkpoint.loading import load_checkpoint
from mmdial_fairseq.console import notices
from mmdial_fairseq.data.manifest import DEFAULT_SET, Manifest
from mmdial_fairseq.data.openvidial.directory import load_turns
from mmdial_fairseq.data.openvidial.turns import from_other_episodes, score_samples
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.evaluation.positions import locate_replies
from mmdial_fairseq.evaluation.predictions import Output
from mmdial_fairseq.metrics.bootstrap import Scores, bootstrap
from mmdial_fairseq.writing import write_text

RANDOM_CONTROL = "(random turns)"
CONTROLS = ("(human replies)", RANDOM_CONTROL)
HELD_OUT = 8  # one episode of valid in so many chooses the checkpoint
VALIDATIONS = 20
SIDE_BY_SIDE = 1 + len(CONTROLS)
LEAST_UPDATES, REPLIES_AN_UPDATE = 1000, 10
TRAINING = """
    --task adversarial --criterion human_or_generated --train-subset valid --valid-subset held_out
    --optimizer adam --lr 2e-3 --lr-scheduler inverse_sqrt --warmup-updates 100 --batch-size 64
    --num-workers 0 --distributed-world-size 1 --log-format none --no-save-optimizer-state
    --no-last-checkpoints --no-epoch-checkpoints --keep-interval-updates 1 --patience 6
"""


@dataclass(frozen=True)
class ReplyPairs:
    """A system's replies in one split, beside the human ones."""

    split: str
    positions: np.ndarray
    episodes: np.ndarray
    generated: np.ndarray
    human: np.ndarray

    @classmethod
    def of(cls, output: Output, manifest: Manifest, split: str) -> ReplyPairs:
        turns = load_turns(manifest, split)
        corpus = f"split '{split}' of {manifest.directory}"
        positions = locate_replies(output, turns.episode_sizes, turns.text, corpus, turns.speakers)
        episodes = turns.episode[positions]
        if len(set(episodes)) < 2:
            raise InputError(f"{output.path} covers one episode. A judge needs many more.")
        texts = [[reply.text for reply in output.replies], list(map(turns.text, positions))]
        return cls(split, positions, episodes, *np.array(texts, dtype=object))

    def control(self, name: str) -> ReplyPairs:
        """In place of a system: the human replies themselves, or those of other episodes."""
        rows = from_other_episodes(self.episodes, seed=0) if name == RANDOM_CONTROL else slice(None)
        return replace(self, generated=self.human[rows])

    def subset(self, rows: np.ndarray | slice = slice(None)) -> dict[str, Any]:
        """These rows as `--task adversarial` reads them."""
        columns = {k: getattr(self, k)[rows].tolist() for k in ("positions", "generated", "human")}
        return {"split": self.split, **columns}


def check_one_system(valid: Output, test: Output) -> None:
    """A judge must be tested on the system that it learnt from.

    Lists that were scored for `mmdial tune` pass: their weights come before the system's own.
    """
    terms = [h.terms.values() for h in valid.replies[0].hypotheses]
    scored = any(sum(term is not None for term in each) > 1 for each in terms)
    if valid.origin and test.origin and valid.origin.system != test.origin.system and not scored:
        raise InputError(
            f"{valid.path} and {test.path} come from different models or flags. Give each system's "
            "--valid and --test in the same order, generated alike but for --gen-subset."
        )


def default_updates(valid: ReplyPairs) -> int:
    return max(LEAST_UPDATES, len(valid.positions) // REPLIES_AN_UPDATE)


def default_judge(manifest: Manifest, feature_set: str | None) -> str:
    """The paper's judge where the data has image vectors, or else the nearest one."""
    inputs = manifest.split("valid").features.get(feature_set or DEFAULT_SET, {})
    if not (inputs or feature_set):
        return "text_judge"
    return "fine_judge" if "objects" in inputs and "features" not in inputs else "coarse_judge"


def judge(
    data: Path,
    systems: Mapping[str, tuple[ReplyPairs, ReplyPairs]],
    updates: int,
    flags: Sequence[str],
    *,
    cpu: bool,
) -> dict[str, Scores]:
    """For each system's valid and test: train a fresh judge with these further flags, and test it.

    Small judges gain little from more threads, so on a CPU several train side by side.
    """
    on_gpu = not cpu and torch.cuda.is_available()
    pretrained = any(flag.startswith("--pretrained") for flag in flags)
    at_once = 1 if on_gpu or pretrained else SIDE_BY_SIDE
    threads, scores = max(1, torch.get_num_threads() // at_once), {}
    for names in batched(systems, at_once, strict=False):
        with ExitStack() as stack:
            trainings = {}
            for name in names:
                notices.print(f"Training a judge against {name} ...")
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                write_text(folder / "replies.json", json.dumps(_subsets(*systems[name])))
                command = [*_training(data, folder, updates), *flags, *["--cpu"] * cpu]
                command += ["--save-dir", folder]
                process = runner.start(command, folder / "log", folder / "errors", threads=threads)
                stack.callback(process.join)
                stack.callback(process.kill)  # if another has failed
                trainings[name] = folder, process
            for name, (folder, process) in trainings.items():
                process.join()
                scores[name] = _test(_best(folder, process.exitcode), systems[name][1], cpu=cpu)
    return scores


def _subsets(valid: ReplyPairs, test: ReplyPairs) -> dict[str, Any]:
    held_out = np.unique(valid.episodes, return_inverse=True)[1] % HELD_OUT == 0
    return {
        "valid": valid.subset(~held_out),
        "held_out": valid.subset(held_out),
        "test": test.subset(),
    }


def _training(data: Path, folder: Path, updates: int) -> list[object]:
    command: list[object] = ["fairseq-train", data, "--user-dir", *mmdial_fairseq.__path__]
    command += [*TRAINING.split(), "--replies", folder / "replies.json"]
    # Validate by updates alone, since an epoch of a small split is only a few of them.
    command += ["--max-update", updates, "--save-interval-updates", -(-updates // VALIDATIONS)]
    return [*command, "--validate-interval", updates, "--save-interval", updates]


def _best(folder: Path, status: int | None) -> Path:
    """The checkpoint of a training that has ended."""
    if status:
        errors = (folder / "errors").read_text(encoding="utf-8").strip()
        cause = errors if "Traceback" in errors else errors.rpartition("\n")[2]
        raise InputError(f"The judge could not be trained. {cause}")
    if not (folder / "checkpoint_best.pt").exists():
        raise InputError("--train-flags left the judge no checkpoint. Limit it with --updates.")
    return folder / "checkpoint_best.pt"


def _test(checkpoint: Path, test: ReplyPairs, *, cpu: bool) -> Scores:
    (model,), task = load_checkpoint(checkpoint, cpu=cpu)
    task.load_dataset("test")
    dataset = task.dataset("test")
    with task.precision.autocast(model):
        log_odds = score_samples(
            dataset, lambda batch: model(**batch["net_input"]), model, 64, "Judging"
        )
    outcomes = np.eye(4)[2 * dataset.human + (log_odds > 0)]
    return bootstrap(outcomes, _shares, test.episodes)


def _shares(totals: np.ndarray) -> dict[str, float]:
    caught, passed, _, recognised = totals
    with np.errstate(invalid="ignore"):  # a resample of a tiny split may have no generated reply
        return {
            "taken_for_human": passed / (caught + passed),
            "caught": caught / (caught + passed),
            "accuracy": (caught + recognised) / totals.sum(),
        }
