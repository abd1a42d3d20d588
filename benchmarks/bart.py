"""A trained BART beside CTranslate2, with the same weights and stopping rule, on real text.

python -m benchmarks.bart CHECKPOINT DATA

CHECKPOINT is a `no_visual` model that was trained with `--pretrained facebook/bart-base`. Both
sides are called from Python, and go from text to text.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import ctranslate2
import numpy as np
import torch
import transformers

import mmdial_fairseq
from benchmarks.harness import Row, report
from benchmarks.openvidial import CTRANSLATE
from benchmarks.pretrained import dataset_of
from mmdial_fairseq.backbones.post_norm import _BART_LAYER
from mmdial_fairseq.hub import Conversation

CONTEXTS, ALONE = 48, 10  # how many are searched in batches, and one at a time
LENGTHS = {"10 steps": (9, 9), "to the end": (1, 50)}
PEER_BATCHES = (16, 48)

type Contexts = Sequence[list[str]]


def load(checkpoint: Path, precision: str):
    """Without the embeddings of turns and speakers, which CTranslate2 could not add."""
    model = mmdial_fairseq.load(checkpoint, precision=precision, beam_stop="first", cpu=True)
    encoder = model.models[0].backbone.encoder
    encoder.turn_positions.weight.detach().zero_()
    encoder.speakers = None
    return model


@torch.no_grad()
def convert(model, folder: Path) -> transformers.PreTrainedTokenizerBase:
    """Write our weights as CTranslate2's, by way of those of `transformers`."""
    backbone, name = model.backbone, model.metadata.pretrained["name"]
    bart = transformers.BartForConditionalGeneration.from_pretrained(name)
    bart.get_input_embeddings().weight.copy_(backbone.encoder.words.weight)
    for side in ("encoder", "decoder"):
        ours, theirs = getattr(backbone, side), getattr(bart.model, side)
        theirs.embed_positions.weight[2:] = ours.positions.table
        theirs.layernorm_embedding.load_state_dict(ours.input_norm.state_dict())
        for layer, target in zip(ours.layers, theirs.layers, strict=True):
            for path, weight in layer.named_parameters():
                part, _, kind = path.rpartition(".")
                parts = _BART_LAYER[part]
                for each, piece in zip(parts, weight.chunk(len(parts)), strict=True):
                    target.get_parameter(f"{each}.{kind}").copy_(piece)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    for each in (bart, tokenizer):
        each.save_pretrained(folder / "bart")
    ctranslate2.converters.TransformersConverter(str(folder / "bart")).convert(str(folder / "ct2"))
    return tokenizer


def ours(model, least: int, most: int, contexts: Contexts, batch_size: int) -> list[str]:
    conversations = list(map(Conversation, contexts))
    replies = model.reply_batch(conversations, batch_size, min_len=least, max_len_b=most)
    return [reply.text for reply in replies]


def theirs(peer, tokenizer, least: int, most: int, contexts: Contexts, size: int) -> list[str]:
    results = peer.translate_batch(
        [tokenizer.tokenize(f"<s>{'</s>'.join(turns)}</s>") for turns in contexts],
        [["<s>"]] * len(contexts),
        max_batch_size=size,
        beam_size=5,
        min_decoding_length=least + 1,
        max_decoding_length=most + 2,
    )
    return [tokenizer.convert_tokens_to_string(each.hypotheses[0][1:]) for each in results]


def timed(search: Callable[..., list[str]], contexts: Contexts, size: int) -> tuple[float, list]:
    search(contexts[:1], size)
    start = time.perf_counter()
    replies = search(contexts, size)
    return len(contexts) / (time.perf_counter() - start), replies


def rows(checkpoint: Path, data: Path, folder: Path) -> list[Row]:
    valid, found, tokenizer = dataset_of(checkpoint, data, "valid"), [], None
    chosen = range(0, len(valid), max(1, len(valid) // CONTEXTS))[:CONTEXTS]
    contexts = [list(map(valid.turns.text, valid.context(index))) for index in chosen]
    exact: dict[str, list[str]] = {}  # our replies at the first precision
    for precision, kind in CTRANSLATE.items():
        model = load(checkpoint, precision)
        tokenizer = tokenizer or convert(model.models[0], folder)
        peer = ctranslate2.Translator(
            str(folder / "ct2"), compute_type=kind, intra_threads=torch.get_num_threads()
        )
        for length, limits in LENGTHS.items():
            ways = {"in batches": (contexts, PEER_BATCHES), "one by one": (contexts[:ALONE], [1])}
            for way, (some, sizes) in ways.items():
                rate, replies = timed(partial(ours, model, *limits), some, sizes[-1])
                search = partial(theirs, peer, tokenizer, *limits)
                baseline, others = max(timed(search, some, size) for size in sizes)
                work = f"BART, {length}, {way}"
                if limits[0] < limits[1]:  # at a fixed length, only ours must end with `</s>`
                    expected = exact.setdefault(way, replies)
                    same = [np.equal(each, expected).sum() for each in (replies, others)]
                    work += " ({} and {} of {} replies unchanged)".format(*same, len(some))
                found.append(
                    Row(work, precision, rate, "replies/s", f"CTranslate2 {kind}", baseline, 2)
                )
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        report(rows(Path(sys.argv[1]), Path(sys.argv[2]), Path(name)))
