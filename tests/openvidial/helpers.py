"""Small models, corpora and parsers for the OpenViDial tests."""

import json
import re

import numpy as np
import torch
from fairseq.models import ARCH_MODEL_REGISTRY, MODEL_DATACLASS_REGISTRY

from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.data.features import FeatureArray
from mmdial_fairseq.data.openvidial.replies import ReplyDataset, Window
from mmdial_fairseq.data.openvidial.turns import TurnImages, Turns
from tests.symbols import EOS, numbered_words

ENCODER = (
    "--encoder-embed-dim 16 --encoder-ffn-embed-dim 32 --encoder-layers 1 "
    "--encoder-attention-heads 2"
)
DECODER = "--decoder-layers 1 --decoder-attention-heads 2"
QUIET = "--task openvidial --precision fp32 --num-workers 0 --log-format json"
TRAIN = f"{QUIET} {ENCODER} --optimizer adam --lr 1e-2 --batch-size 16 --no-epoch-checkpoints"
GENERATE = f"{QUIET} --max-len-b 20"


def arch_flags(arch):
    extra = "--criterion negative_sampling --hidden-dim 8" if "discriminator" in arch else DECODER
    return f"--arch {arch} {extra}"


def tiny_model(arch, seed=0, symbols=40, **sizes):
    torch.manual_seed(seed)
    vocabulary = numbered_words(symbols).vocabulary
    metadata = Metadata("openvidial", vocabulary, {}, {"features": 6, "objects": 5}, {})
    shape = {"encoder_embed_dim": 16, "encoder_ffn_embed_dim": 24, "encoder_attention_heads": 2}
    shape |= {"encoder_layers": 2}
    if "discriminator" not in arch:
        shape |= {"decoder_layers": 2, "decoder_attention_heads": 4}
    model = ARCH_MODEL_REGISTRY[arch](
        MODEL_DATACLASS_REGISTRY[arch](**{**shape, **sizes}), metadata
    )
    model.metadata = metadata
    return model.eval()


def random_replies(seed=0, episodes=(5, 1, 3, 8), window=None):
    """Uneven turns, among them blank ones, missing images and missing objects."""
    rng = np.random.default_rng(seed)
    turns = Turns.from_episodes(
        [[[*rng.integers(4, 40, rng.integers(7)), EOS] for _ in range(n)] for n in episodes],
        numbered_words(),
    )
    features = rng.normal(size=(len(turns), 6)) * (rng.random((len(turns), 1)) > 0.2)
    objects = rng.normal(size=(len(turns), 3, 5)) * (rng.random((len(turns), 3, 1)) > 0.3)
    stores = {"features": features, "objects": objects}
    images = TurnImages({name: FeatureArray(x.astype(np.float32)) for name, x in stores.items()}, 3)
    return ReplyDataset(turns, np.arange(len(turns)), window or Window(3, 1024), images)


def write_raw(raw, lines, episodes, split="train"):
    raw.mkdir(exist_ok=True)
    (raw / f"{split}.origin.txt").write_text("".join(f"{x}\n" for x in lines), encoding="utf-8")
    (raw / f"{split}.dialogue.jsonl").write_text("".join(f"{json.dumps(e)}\n" for e in episodes))
    return raw


def lines_of(printed, letter):
    """id -> every line of that kind in fairseq-generate's output, split at tabs."""
    found = {}
    for id, rest in re.findall(rf"^{letter}-(\d+)\t(.*)$", printed, re.MULTILINE):
        found.setdefault(int(id), []).append(rest.split("\t"))
    return found


def field(printed, letter):
    return {id: rows[0][-1] for id, rows in lines_of(printed, letter).items()}


def read_nbest(path):
    return {row["id"]: row for row in map(json.loads, path.read_text().splitlines())}


def weights(path):
    return torch.load(path, weights_only=True)["model"]
