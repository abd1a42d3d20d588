"""A frozen vector for each word, from a text encoder that sees the word on its own."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from mmdial_fairseq.console import track
from mmdial_fairseq.data.manifest import Manifest
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.features.compute import Compute
from mmdial_fairseq.prepare.visdial.captions import with_dense_captions
from mmdial_fairseq.prepare.visdial.dialogs import read_dialogs
from mmdial_fairseq.prepare.visdial.vocabulary import build_vocabulary
from mmdial_fairseq.runtime.hub import from_hub, model_from_hub
from mmdial_fairseq.text.vocabulary import SPECIALS
from mmdial_fairseq.writing import atomic_file

BATCH_SIZE = 256
MAX_PIECES = 32
MAX_UNKNOWN = 0.2  # the share of words that an encoder may be unable to spell


def read_words(source: Path, captions: Path | None) -> tuple[str, ...]:
    """The words of a prepared directory, or all that a dialog file's vocabulary could hold."""
    if source.is_dir():
        if captions:
            raise InputError(f"{source} already has its captions' words. Leave --captions out.")
        return Manifest.load(source, "visdial").vocabulary.symbols[len(SPECIALS) :]
    dialogs = read_dialogs(source)
    if captions:
        dialogs, _ = with_dense_captions(dialogs, captions)
    return build_vocabulary(dialogs, min_count=1).symbols[len(SPECIALS) :]


class WordEncoder:
    """The mean of a word's pieces in the last layer. The encoder's own markers are left out."""

    def __init__(self, name: str, compute: Compute) -> None:
        expected = "a text encoder, such as google-bert/bert-base-uncased"
        self._tokenizer = from_hub("AutoTokenizer", name, expected, add_prefix_space=True)
        model = model_from_hub("AutoModelForTextEncoding", name, expected)
        self._name, self._model, self._device = name, compute.ready(model), compute.device

    def vectors(self, words: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
        self._require_spelling(words)
        by_length = sorted(words, key=len)  # so that a batch holds little padding
        for start in track(range(0, len(words), BATCH_SIZE), "Encoding words"):
            batch = by_length[start : start + BATCH_SIZE]
            yield from zip(batch, self._encode(batch), strict=True)

    def _require_spelling(self, words: Sequence[str]) -> None:
        """Words in a script that the encoder lacks would all get the vector of its unknown word."""
        spell, unknown_id = self._tokenizer.encode, self._tokenizer.unk_token_id
        unknown = [word for word in words if unknown_id in spell(word, add_special_tokens=False)]
        if len(unknown) > MAX_UNKNOWN * len(words):
            raise InputError(
                f"{self._name} cannot spell {len(unknown):,} of the {len(words):,} words, such as "
                f"{unknown[0]!r}. Choose a --model for their language, such as "
                "FacebookAI/xlm-roberta-base."
            )

    @torch.inference_mode()
    def _encode(self, words: list[str]) -> np.ndarray:
        inputs = self._tokenizer(
            words,
            padding=True,
            truncation=True,
            max_length=MAX_PIECES,
            return_special_tokens_mask=True,
            return_tensors="pt",
        ).to(self._device)
        pieces = (1 - inputs.pop("special_tokens_mask")).unsqueeze(2)
        states = self._model(**inputs).last_hidden_state.float()
        return ((states * pieces).sum(1) / pieces.sum(1).clamp(min=1)).cpu().numpy()


def write_table(vectors: Iterator[tuple[str, np.ndarray]], out: Path) -> None:
    """One JSON object from word to vector, as DualVD's ELMo table is. Written as it comes."""
    with atomic_file(out) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.write("{")
        for index, (word, vector) in enumerate(vectors):
            values = json.dumps(vector.astype(float).round(4).tolist(), separators=(",", ":"))
            file.write(f"{',' * bool(index)}\n{json.dumps(word)}:{values}")
        file.write("\n}\n")
