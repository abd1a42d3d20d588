"""--task visdial: rank the options for each question of a dialog about an image."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from fairseq.data import Dictionary
from fairseq.tasks import register_task
from omegaconf import DictConfig

from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.compat.commands import Mode
from mmdial_fairseq.data.visdial.corpus import Corpus, load_corpus, load_vectors
from mmdial_fairseq.data.visdial.dataset import ReadRegions, VisDialDataset
from mmdial_fairseq.data.visdial.dialogs import UNKNOWN
from mmdial_fairseq.data.visdial.regions import split_regions
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.metrics.ranking import HEADINGS
from mmdial_fairseq.models.base import option
from mmdial_fairseq.scoring.ranking import BestAnswers, Ranker
from mmdial_fairseq.tasks.base import DialogConfig, DialogTask
from mmdial_fairseq.tasks.summaries import choose_scoring
from mmdial_fairseq.text.tokenizers import sentence_limit

logger = logging.getLogger(__name__)


@dataclass
class VisDialConfig(DialogConfig):
    max_captions: int | None = option(
        None, "dense captions an image, the best by score (default: the checkpoint's, or 6)"
    )
    max_sentence_len: int | None = option(
        None,
        "tokens read of each sentence (default: the checkpoint's, or 20 words or 60 characters)",
    )
    annotated_only: bool = option(
        False, "train on just the rounds that have dense annotations, to fine-tune on them"
    )


@register_task("visdial", dataclass=VisDialConfig)
class VisDialTask(DialogTask):
    name = "visdial"
    defaults: ClassVar = DialogTask.defaults | {
        "max_captions": 6,
        "max_sentence_len": sentence_limit,
    }
    metrics: ClassVar = DialogTask.metrics | {name: name != "mean_rank" for name in HEADINGS}
    training_flags = ("annotated_only",)

    def __init__(self, cfg: VisDialConfig, mode: Mode, run: DictConfig | None) -> None:
        super().__init__(cfg, mode, run)
        self._spelling = Dictionary()

    @property
    def target_dictionary(self) -> Dictionary:
        """Only for fairseq-generate to print with. The model's own words are in its metadata."""
        return self._spelling

    source_dictionary = target_dictionary

    def describe_data(self) -> Metadata:
        metadata = super().describe_data()
        split = self.inputs.manifest.split(self.train_split)
        extractors = {**metadata.extractors, "captions": split.extra.get("captions", {})}
        metadata = replace(metadata, extractors=extractors, extra=self.inputs.manifest.extra)
        if self.inputs.saved is None:
            return metadata
        # A model that starts from a checkpoint keeps its word tables and its source of relations.
        widths = metadata.widths | self.inputs.saved.widths
        if "boxes" in self.inputs.saved.widths and "relations" not in self.inputs.saved.widths:
            widths.pop("relations", None)
        return replace(metadata, widths=widths, extra=self.inputs.saved.extra)

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> Any:
        model: Any = super().build_model(cfg, from_checkpoint)
        if self.inputs.saved is None and not model.metadata.pretrained:
            tables = {
                name: torch.tensor(load_vectors(self.inputs.manifest, name))
                for name in model.metadata.extra["word_vectors"]
            }
            model.embed.start_from(tables.get("glove"), tables.get("elmo"))
            trained = "from GloVe" if "glove" in tables else "from N(0, 1), as DATA has no --glove"
            elmo = "with" if model.embed.project_elmo else "without"
            logger.info(f"word vectors: learned {trained}; {elmo} an ELMo table")
        return model

    def check_training(self, run: DictConfig) -> None:
        super().check_training(run)
        wanted = {
            "--best-checkpoint-metric ndcg": run.checkpoint.best_checkpoint_metric == "ndcg"
            and run.dataset.valid_subset.split(",")[0],
            "--dense-weight": getattr(run.criterion, "dense_weight", 0)
            and run.dataset.train_subset,
            "--annotated-only": self.cfg.annotated_only and run.dataset.train_subset,
        }
        for flag, split in wanted.items():
            if split and not self.inputs.manifest.split(split).counts["annotated rounds"]:
                raise InputError(
                    f"{flag} needs dense annotations, and split '{split}' has none. "
                    "Prepare it again with --dense."
                )

    def load_dataset(self, split: str, combine: bool = False, **kwargs: Any) -> None:
        if (
            "captions" in self.inputs.needs
            and "captions" not in self.inputs.manifest.split(split).extra
        ):
            raise InputError(
                f"{self.cfg.data}: split '{split}' has no dense captions. Prepare it again with "
                "--captions, or choose an architecture that needs none: dualvd_glcap, "
                "dualvd_vismod, dualvd_visnorel, dualvd_objrep or dualvd_relrep."
            )
        corpus = load_corpus(self.inputs.manifest, split)
        dialogs = corpus.dialogs
        if self.inputs.tokenizer.vocabulary.pretrained:
            corpus = Corpus.encode(dialogs, self.inputs.tokenizer)
        files = self.inputs.feature_files(split)
        regions = split_regions(self.inputs.manifest, split, files, dialogs.image_ids)
        dataset = self.dataset_of(corpus, regions.read)
        if self.mode is not Mode.GENERATE:
            training = self.trains_on(split)
            wanted = dialogs.truth != UNKNOWN
            if not wanted.any():
                raise InputError(
                    f"Split '{split}' has no true answers, so it cannot be trained or validated "
                    "on. `mmdial rank` writes its submission file."
                )
            if training and self.cfg.annotated_only:
                wanted &= dialogs.relevance.lengths() > 0
            seed = self.cfg.seed if training else None
            dataset = replace(dataset, rounds=np.flatnonzero(wanted), shuffle_seed=seed)
        logger.info(f"{split}: {len(dataset.rounds):,} questions in {len(dataset):,} dialogs")
        self.datasets[split] = dataset

    def dataset_of(self, corpus: Corpus, read_regions: ReadRegions) -> VisDialDataset:
        """Every round that has options, under this task's limits."""
        limits = self.inputs.setting("max_captions"), self.inputs.setting("max_sentence_len")
        if min(limits) < 1:
            raise InputError("--max-captions and --max-sentence-len must be 1 or more.")
        return VisDialDataset(corpus, read_regions, corpus.dialogs.asked(), *limits)

    def ranker(self, models: Sequence[Any], dataset: VisDialDataset) -> Ranker:
        return Ranker(models, dataset, lambda: self.precision.autocast(models[0]))

    def build_generator(self, models: Sequence[Any], args: Any, **_: Any) -> BestAnswers:
        if not self.datasets:
            raise InputError(
                "--task visdial ranks options. Use fairseq-generate, or `mmdial_fairseq.load`."
            )
        for flag in (
            "sampling",
            "prefix_size",
            "print_alignment",
            "score_reference",
            "constraints",
            "lm_path",
        ):
            if getattr(args, flag, None):
                raise InputError(
                    f"--task visdial only ranks. Leave out --{flag.replace('_', '-')}."
                )
        for model in models:
            self.precision.pack(model)
        choose_scoring(self.run, "exact_match")
        (dataset,) = self.datasets.values()
        return BestAnswers(
            self.ranker(models, dataset), dataset.corpus.dialogs, self._spelling, args.nbest
        )
