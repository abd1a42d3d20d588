"""Images with their labelled regions and pairs, for training the relation encoder."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np
import torch
from torch import Tensor

from mmdial_fairseq.data.dataset import SizedDataset
from mmdial_fairseq.data.features import FeatureFile, rows_of
from mmdial_fairseq.data.scene_graphs import SceneGraph

UNKNOWN = "unknown relationship"  # always predicate 0
LABELLED_PER_UNKNOWN = 2


class Labels(NamedTuple):
    names: list[str]
    predicates: list[str]

    @classmethod
    def of(cls, graphs: Sequence[SceneGraph]) -> Labels:
        predicates = {predicate for graph in graphs for predicate in graph.predicates}
        names = {name for graph in graphs for name in graph.names}
        return cls(sorted(names), [UNKNOWN, *sorted(predicates - {UNKNOWN})])


class SceneInputs(TypedDict):
    grids: Tensor  # (B, rows, columns, D)
    boxes: Tensor  # (all N, 4)
    pairs: Tensor  # (all P, 2): rows of `boxes`
    counts: Tensor  # (B, 2): each image's N and P


class SceneBatch(TypedDict):
    """Targets run through all the images. A row is all False if training never saw its label."""

    id: Tensor
    nsentences: int
    ntokens: int
    net_input: SceneInputs
    names: Tensor  # (all N, names) booleans
    predicates: Tensor  # (all P, predicates) booleans; a pair may have several


class _Scene(NamedTuple):
    id: int
    pairs: np.ndarray
    names: np.ndarray
    predicates: np.ndarray


class RelationDataset(SizedDataset):
    """Every labelled pair of an image, and a sample of its other pairs as "unknown"."""

    def __init__(
        self,
        graphs: list[SceneGraph],
        grids: FeatureFile,
        labels: Labels,
        seed: int,
        *,
        training: bool,
    ) -> None:
        self._graphs, self._grids = graphs, grids
        self._rows = rows_of(grids.path, [graph.image_id for graph in graphs])
        self._names, self._predicates = ({text: i for i, text in enumerate(k)} for k in labels)
        self._seed, self._training, self._epoch = seed, training, 0
        self.sizes = np.array([len(graph.names) + len(graph.pairs) for graph in graphs])

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch if self._training else 0

    def ordered_indices(self) -> np.ndarray:
        return np.random.permutation(len(self)) if self._training else np.arange(len(self))

    def __getitem__(self, index: int) -> _Scene:
        graph = self._graphs[index]
        count = len(graph.names)
        labelled, rows = np.unique(graph.pairs @ [count, 1], return_inverse=True)
        # A region paired with itself is unlabelled too: DualVD's graph has those edges.
        others = np.setdiff1d(np.arange(count * count), labelled)
        random = np.random.default_rng([self._seed, self._epoch, index])
        unknown = random.permutation(others)[: max(1, len(labelled) // LABELLED_PER_UNKNOWN)]
        pairs = np.stack(np.divmod(np.concatenate([labelled, unknown]), count), axis=1)
        predicates = _marks(len(pairs), rows, graph.predicates, self._predicates)
        predicates[len(labelled) :, 0] = True
        return _Scene(
            index, pairs, _marks(count, np.arange(count), graph.names, self._names), predicates
        )

    def collater(self, scenes: list[_Scene]) -> SceneBatch | dict[str, None]:
        if not scenes:
            return {}
        ids = [scene.id for scene in scenes]
        counts = np.array([(len(scene.names), len(scene.pairs)) for scene in scenes])
        firsts = (counts[:, 0].cumsum() - counts[:, 0]).repeat(counts[:, 1])
        pairs = np.concatenate([scene.pairs for scene in scenes]) + firsts[:, None]
        return SceneBatch(
            id=torch.tensor(ids),
            nsentences=len(ids),
            ntokens=len(pairs),
            net_input=SceneInputs(
                grids=torch.from_numpy(self._grids.read(self._rows[ids])),
                boxes=torch.from_numpy(np.concatenate([self._graphs[i].boxes for i in ids])),
                pairs=torch.from_numpy(pairs),
                counts=torch.from_numpy(counts),
            ),
            names=torch.from_numpy(np.concatenate([scene.names for scene in scenes])),
            predicates=torch.from_numpy(np.concatenate([scene.predicates for scene in scenes])),
        )


def _marks(count: int, rows: np.ndarray, texts: list[str], columns: dict[str, int]) -> np.ndarray:
    marks = np.zeros((count, len(columns)), bool)
    for row, text in zip(rows, texts, strict=True):
        if text in columns:
            marks[row, columns[text]] = True
    return marks
