"""Pretrained generators beside `transformers`, at one precision and on the same data.

python -m benchmarks.pretrained DATA [MODEL ...]

Ours runs through fairseq's commands. The peer is a plain loop with fused Adam, on the very same
samples, in batches that are sorted by length, with no loading and no printing.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
import transformers
from torch.nn import functional as F

from benchmarks.harness import DEVICE, PRECISIONS, Row, command, report
from benchmarks.openvidial import OURS, SEARCH, WARM_UP, search_rate
from mmdial_fairseq.backbones.pretrained import GENERATORS
from mmdial_fairseq.checkpoint.loading import load_checkpoint
from mmdial_fairseq.runtime.precision import autocast

MODELS = {
    "facebook/bart-base": 2,
    "google/flan-t5-small": 1,
    "HuggingFaceTB/SmolLM2-135M-Instruct": 1,
}
BATCH, UPDATES, SEARCHED = 32, 4, 64
PRECISION = PRECISIONS[0]


def ours(data: Path, name: str, work: Path) -> tuple[float, float, Path, int]:
    """The rates of training and of search, a checkpoint, and the reply tokens that were timed."""
    task, last = f"{data} {OURS} --precision {PRECISION}", WARM_UP + UPDATES
    done = command(
        f"fairseq-train {task} --arch no_visual --pretrained {name} --max-src-sent 3 "
        f"--optimizer adam --lr 1e-5 --batch-size {BATCH} --max-update {last} "
        "--disable-validation --log-format json --log-interval 1 --no-epoch-checkpoints "
        f"--no-save-optimizer-state --distributed-world-size 1 --save-dir {work}"
    )
    seconds = done.between(f'"num_updates": "{WARM_UP}"', f'"num_updates": "{last}"')
    tokens = sum(float(row["wpb"]) for row in done.records("update")[WARM_UP:])
    path = work / "checkpoint_last.pt"
    shards = max(1, len(dataset_of(path, data, "valid")) // SEARCHED)
    line = (
        f"fairseq-generate {task} {SEARCH} --path {path} --gen-subset valid --num-shards {shards}"
    )
    return tokens / seconds, search_rate(command(line))[0], path, round(tokens)


def dataset_of(path: Path, data: Path, split: str):
    (model,), task = load_checkpoint(path, data=data, precision="fp32", cpu=True)
    turns = task.turns(split)
    episodes = task.episodes(turns, task.images(split, turns), training=split == "train")
    return model.examples(episodes)


def theirs(data: Path, name: str, path: Path, tokens: int) -> tuple[float, float]:
    config = transformers.AutoConfig.from_pretrained(name)
    kind = getattr(transformers, GENERATORS[config.model_type])
    model = kind.from_pretrained(name, dtype=torch.float32).to(DEVICE)
    optimizer = torch.optim.Adam(model.parameters(), 1e-5, fused=True)
    train, valid = (dataset_of(path, data, split) for split in ("train", "valid"))
    pad = train.turns.tokenizer.pad

    def inputs(dataset, indices: np.ndarray) -> tuple[dict, torch.Tensor]:
        source, target = (ids.to(DEVICE) for ids in dataset.texts(indices))
        if not config.is_encoder_decoder:  # padding goes first
            source = source.gather(1, (source != pad).argsort(dim=1, stable=True))
        return {"input_ids": source, "attention_mask": source != pad}, target

    def update(indices: np.ndarray) -> int:
        source, target = inputs(train, indices)
        labels = target.masked_fill(target == pad, -100)
        with autocast(PRECISION, DEVICE):
            if config.is_encoder_decoder:
                loss = model(**source, labels=labels).loss
            else:
                whole = torch.cat([source["input_ids"], target], 1)[:, :-1]
                logits = model(whole, whole != pad, logits_to_keep=target.size(1)).logits
                loss = F.cross_entropy(logits.flatten(0, 1), labels.flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return int((target != pad).sum())

    def search(indices: np.ndarray) -> int:
        steps = {"min_new_tokens": 10, "max_new_tokens": 10, "no_repeat_ngram_size": 0}
        return len(model.generate(**inputs(valid, indices)[0], num_beams=5, **steps).cpu())

    batches = list(train.batch_by_size(train.ordered_indices(), max_sentences=BATCH))
    np.random.RandomState(2).shuffle(batches)  # as fairseq does, by its seed plus the epoch
    samples = np.concatenate(batches[WARM_UP : WARM_UP + UPDATES])
    timed = np.split(samples[train.context_sizes[samples].argsort(kind="stable")], UPDATES)
    if sum(int((train.texts(batch)[1] != pad).sum()) for batch in timed) != tokens:
        raise RuntimeError("The peer's batches are not those that fairseq-train took.")
    model.train()
    rate(update, batches[:WARM_UP])
    training = rate(update, timed)
    model.eval().to(torch.bfloat16 if PRECISION == "bf16" else torch.float32)
    return training, rate(search, [valid.ordered_indices()[:: max(1, len(valid) // SEARCHED)]])


def rate(work: Callable[[np.ndarray], int], batches: Sequence[np.ndarray]) -> float:
    start = time.perf_counter()
    return sum(map(work, batches)) / (time.perf_counter() - start)


def rows(data: Path, names: Sequence[str]) -> list[Row]:
    found = []
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            *mine, path, tokens = ours(data, name, Path(folder))
            peer = theirs(data, name, path, tokens)
            works = {"training": "reply tokens/s", "beam 5": "replies/s"}
            found += [
                Row(
                    f"{name} {work}", PRECISION, a, works[work], "transformers", b, MODELS.get(name)
                )
                for work, a, b in zip(works, mine, peer, strict=True)
            ]
    return found


if __name__ == "__main__":
    report(rows(Path(sys.argv[1]), sys.argv[2:] or list(MODELS)))
