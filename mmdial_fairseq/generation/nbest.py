"""`--nbest-out`: each reply's hypotheses and their scores, as JSON Lines."""

import json
import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from mmdial_fairseq.data.openvidial.replies import ReplyBatch, ReplyDataset
from mmdial_fairseq.data.openvidial.tokenizer import Tokenizer
from mmdial_fairseq.writing import atomic_file, require_replaceable

logger = logging.getLogger(__name__)


class NBestWriter:
    """The file appears only once all `expected` replies are in it."""

    def __init__(
        self, path: Path, split: str, dataset: ReplyDataset, tokenizer: Tokenizer, expected: int
    ) -> None:
        self.path, self.dataset, self.tokenizer, self.left = path, dataset, tokenizer, expected
        self.split = split
        require_replaceable(path, '"episode": ', "an N-best file")
        self._opened = ExitStack()
        scratch = self._opened.enter_context(atomic_file(path))
        self._file = self._opened.enter_context(scratch.open("w", encoding="utf-8"))

    def write(self, sample: ReplyBatch, lists: list[list[Any]]) -> None:
        for index, hypotheses in zip(sample["id"].tolist(), lists, strict=True):
            print(json.dumps(self._row(index, hypotheses), ensure_ascii=False), file=self._file)
        self.left -= len(lists)
        if self.left == 0:
            self._opened.close()
            logger.info(f"wrote the N-best lists to {self.path}")

    def _row(self, index: int, hypotheses: list[Any]) -> dict[str, Any]:
        turns, text = self.dataset.turns, self.tokenizer.to_text
        reply = int(self.dataset.positions[index])
        context = range(self.dataset.first[index], reply)
        return {
            "id": index,
            "split": self.split,
            "episode": int(turns.episode[reply]),
            "turn": int(turns.ids[reply]),
            "context": [text(turns[position].tolist()) for position in context],
            "context_turns": turns.ids[context].tolist(),
            "reference": text(turns[reply].tolist()),
            "pretokenized": self.tokenizer.vocabulary.pretokenized,
            "hypotheses": [
                {"text": text(h["tokens"].tolist()), "score": h["score"].item(), **h["terms"]}
                for h in hypotheses
            ],
        }
