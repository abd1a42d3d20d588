"""`--task scene_graph`: training the relation encoder on scene graphs in GQA's format."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from fairseq.criterions.cross_entropy import CrossEntropyCriterion
from fairseq.tasks import register_task

from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.criterions.relation_matching import RelationMatching
from mmdial_fairseq.data.features import FeatureFile
from mmdial_fairseq.data.manifest import DEFAULT_SET, Manifest, Split
from mmdial_fairseq.data.relation_dataset import Labels, RelationDataset
from mmdial_fairseq.data.scene_graphs import SceneGraph, read_scene_graphs
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.tasks.base import DialogConfig, DialogTask
from mmdial_fairseq.text.vocabulary import SPECIALS, Vocabulary

SUFFIX = "_sceneGraphs.json"


@register_task("scene_graph", dataclass=DialogConfig)
class SceneGraphTask(DialogTask):
    """DATA needs no preparing: it holds `SPLIT_sceneGraphs.json`, and `grids[.NAME].h5`."""

    name = "scene_graph"
    metrics: ClassVar = DialogTask.metrics | {
        f"{kind}_accuracy": True for kind in ("predicate", "pair", "name")
    }

    @functools.cached_property
    def _training_graphs(self) -> list[SceneGraph]:
        return read_scene_graphs(Path(self.cfg.data, f"train{SUFFIX}"))

    def open_data(self) -> Manifest:
        data = Path(self.cfg.data)
        sets = {
            path.stem.partition(".")[2] or DEFAULT_SET: {"grids": _open_grids(path)}
            for path in data.glob("grids*.h5")
        }
        if not sets:
            raise InputError(
                f"{data} has no grids.h5. Run: mmdial extract IMAGES --grids --out {data}/grids.h5"
            )
        labels = Labels.of(self._training_graphs)
        if len(labels.predicates) == 1:
            raise InputError(f'{data}/train{SUFFIX}: no object has "relations" to learn from.')
        words = {word for label in (*labels.names, *labels.predicates) for word in label.split()}
        vocabulary = Vocabulary((*SPECIALS, *sorted(words - set(SPECIALS))), "words")
        splits = {
            path.name.removesuffix(SUFFIX): Split({}, sets) for path in data.glob(f"*{SUFFIX}")
        }
        return Manifest(data, self.name, vocabulary, splits, labels._asdict())

    def describe_data(self) -> Metadata:
        return replace(super().describe_data(), extra=self.inputs.manifest.extra)

    def load_dataset(self, split: str, **kwargs: Any) -> None:
        stored = self.inputs.manifest.split_name(split)
        if stored == "train":
            graphs = self._training_graphs
        else:
            graphs = read_scene_graphs(Path(self.cfg.data, f"{stored}{SUFFIX}"))
        self.datasets[split] = RelationDataset(
            graphs,
            self.inputs.feature_files(split)["grids"],
            Labels(**self.metadata.extra),
            self.cfg.seed,
            training=self.trains_on(split),
        )

    def build_criterion(self, cfg: Any, *args: Any, **kwargs: Any) -> Any:
        """fairseq's default, `cross_entropy`, here means the one over labels."""
        criterion = super().build_criterion(cfg, *args, **kwargs)
        return RelationMatching(self) if type(criterion) is CrossEntropyCriterion else criterion


def _open_grids(path: Path) -> FeatureFile:
    file = FeatureFile.open(path)
    if file.extractor.get("kind") != "grid":
        raise InputError(f"{path} holds no feature maps. Make it with `mmdial extract --grids`.")
    return file
