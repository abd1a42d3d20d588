"""`--nbest-out`: each reply's hypotheses and their scores, and what says whose they are."""

import atexit
import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from torch import nn

from mmdial_fairseq.data.openvidial.replies import ReplyDataset
from mmdial_fairseq.data.openvidial.turns import Turns
from mmdial_fairseq.data.visdial.turns import Rounds
from mmdial_fairseq.scoring.hypothesis import Hypothesis
from mmdial_fairseq.writing import atomic_file, require_replaceable

logger = logging.getLogger(__name__)

_SAMPLED = 1024  # values of each weight tensor; any training moves them


def system_digest(models: Sequence[nn.Module], settings: object) -> str:
    """The same for all shards of one generation, and from any copy of its checkpoints."""
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for model in models:
        for weight in model.parameters():
            values = weight.detach().flatten()[:: max(1, weight.numel() // _SAMPLED)]
            digest.update(values.half().cpu().numpy().tobytes())
    return digest.hexdigest()[:12]


def data_digest(turns: Turns) -> str:
    """Of a split's episodes as text, so that it is the same under every vocabulary."""
    texts = list(map(turns.text, range(len(turns))))
    whole = json.dumps([texts, turns.episode_sizes.tolist()])
    return hashlib.sha256(whole.encode()).hexdigest()[:8]


class NBestWriter:
    """The file appears only once all `expected` replies are in it. Each row also gets `shared`."""

    def __init__(
        self, path: Path, dataset: ReplyDataset, shared: Mapping[str, object], expected: int
    ) -> None:
        self.path, self.dataset, self.shared, self.left = path, dataset, shared, expected
        require_replaceable(path, '"episode": ', "an N-best file")
        self._opened = ExitStack()
        scratch = self._opened.enter_context(atomic_file(path))
        discard = partial(scratch.unlink, missing_ok=True)  # if the command stops short
        self._opened.callback(atexit.unregister, atexit.register(discard))
        self._file = self._opened.enter_context(scratch.open("w", encoding="utf-8"))

    def write(self, indices: Sequence[int], lists: list[list[Hypothesis]]) -> None:
        for index, hypotheses in zip(indices, lists, strict=True):
            self.write_one(index, hypotheses)

    def write_one(self, index: int, hypotheses: list[Hypothesis], **more: object) -> None:
        turns, reply = self.dataset.turns, int(self.dataset.positions[index])
        context = self.dataset.context(index)
        row = {
            "id": index,
            "episode": int(turns.episode[reply]),
            "turn": int(turns.ids[reply]),
            **self.shared,
            "context": list(map(turns.text, context)),
            "context_turns": turns.ids[context].tolist(),
            "reference": turns.text(reply),
            **(turns.original.details(reply) if isinstance(turns.original, Rounds) else {}),
            **more,
            "hypotheses": [{k: v for k, v in vars(h).items() if v != {}} for h in hypotheses],
        }
        print(json.dumps(row, ensure_ascii=False), file=self._file)
        self.left -= 1
        if self.left == 0:
            self._opened.close()
            logger.info(f"wrote the N-best lists to {self.path}")
