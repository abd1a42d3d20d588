"""A frozen vector for each word, from a text encoder that sees the word on its own."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from mmdial_fairseq.console import track
from mmdial_fairseq.data.visdial.dialogs import as_question
from mmdial_fairseq.data.visdial.words import tokenize
from mmdial_fairseq.data.vocabulary import SPECIALS, read_symbols
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.files import atomic_file, read_json
from mmdial_fairseq.vision.pretrained import Compute, from_hub

BATCH_SIZE = 256
MAX_PIECES = 32
_TEXT_KEYS = ("questions", "answers", "caption", "captions")


def read_words(source: Path) -> set[str]:
    """The words of a prepared directory, or those that `prepare visdial` would find in a file."""
    if source.is_dir():
        return set(read_symbols(source)) - set(SPECIALS)
    words = {
        word for text in set(_texts(read_json(source, _without_rounds))) for word in tokenize(text)
    }
    if not words:
        raise InputError(f"{source}: no text. Expected VisDial dialogs, or dense captions.")
    return words


def _without_rounds(record: dict[str, object]) -> dict[str, object] | None:
    """Rounds hold only indices, gigabytes of them: drop them while the file is parsed."""
    return None if "question" in record else record


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in _TEXT_KEYS:
                texts = [
                    text
                    for text in (item if isinstance(item, list) else [item])
                    if isinstance(text, str)
                ]
                yield from map(as_question, texts) if key == "questions" else texts
            else:
                yield from _texts(item)


class WordEncoder:
    """The mean of a word's pieces in the last layer. The encoder's own markers are left out."""

    def __init__(self, name: str, compute: Compute) -> None:
        expected = "a text encoder, such as google-bert/bert-base-uncased"
        self._tokenizer = from_hub("AutoTokenizer", name, expected, add_prefix_space=True)
        model = from_hub("AutoModelForTextEncoding", name, expected)
        self._model, self._device = compute.place(model), compute.device

    def vectors(self, words: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
        by_length = sorted(words, key=len)  # so that a batch holds little padding
        for start in track(range(0, len(words), BATCH_SIZE), "Encoding words"):
            batch = by_length[start : start + BATCH_SIZE]
            yield from zip(batch, self._encode(batch), strict=True)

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
