"""--task visdial: rank the options for each question about an image, or write its answer."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, cast

import numpy as np
import torch
from fairseq import utils
from fairseq.tasks import register_task
from omegaconf import DictConfig

from mmdial_fairseq.checkpoint.loading import load_model
from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.compat.commands import Mode
from mmdial_fairseq.data.captions import ReadCaptions
from mmdial_fairseq.data.features import FeatureFile
from mmdial_fairseq.data.manifest import Manifest
from mmdial_fairseq.data.openvidial.replies import ReplyDataset
from mmdial_fairseq.data.openvidial.turns import TurnImages, Turns
from mmdial_fairseq.data.visdial.corpus import Corpus, load_corpus, load_vectors
from mmdial_fairseq.data.visdial.dataset import Limits, VisDialDataset
from mmdial_fairseq.data.visdial.dialogs import UNKNOWN, Dialogs
from mmdial_fairseq.data.visdial.negatives import InBatchDataset
from mmdial_fairseq.data.visdial.regions import RegionFiles, split_regions
from mmdial_fairseq.data.visdial.turns import Scenes, dialog_turns, image_stores, rounds_of
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.metrics.ranking import HEADINGS
from mmdial_fairseq.models.base import option
from mmdial_fairseq.models.dualvd import DualVD
from mmdial_fairseq.scoring.options import OptionScorer, rank_rounds
from mmdial_fairseq.scoring.ranking import BestAnswers, DualVDScorer, Ranker, Ranking
from mmdial_fairseq.scoring.reranking import Contexts, ImageReader, Reranker
from mmdial_fairseq.scoring.scorer import Scorer
from mmdial_fairseq.search.beam import Search
from mmdial_fairseq.tasks.replies import ReplyConfig, ReplyTask
from mmdial_fairseq.tasks.summaries import choose_scoring
from mmdial_fairseq.text.tokenizers import sentence_limit

logger = logging.getLogger(__name__)

_WRITING_FLAGS = (
    *("sampling", "prefix_size", "print_alignment", "score_reference", "constraints", "lm_path"),
)


@dataclass
class VisDialConfig(ReplyConfig):
    max_sentence_len: int | None = option(
        None,
        "tokens read of each sentence (default: the checkpoint's, or 20 words or 60 characters)",
    )
    annotated_only: bool = option(
        False, "train on just the rounds that have dense annotations, to fine-tune on them"
    )
    in_batch_negatives: bool = option(
        False, "train a DualVD on batches of like questions, against their answers and popular ones"
    )
    dualvd: str | None = option(None, "DualVD checkpoints to rerank with, as a.pt or a.pt:b.pt")


@register_task("visdial", dataclass=VisDialConfig)
class VisDialTask(ReplyTask):
    name = "visdial"
    defaults: ClassVar = ReplyTask.defaults | {
        "max_sentence_len": sentence_limit,
        "max_src_sent": 0,
        "max_obj": 100,
    }
    metrics: ClassVar = ReplyTask.metrics | {name: name != "mean_rank" for name in HEADINGS}
    training_flags = (*ReplyTask.training_flags, "annotated_only", "in_batch_negatives")
    mi_flags = (*ReplyTask.mi_flags, "dualvd")

    @property
    def ranks_only(self) -> bool:
        """Whether the models are DualVDs. The others are served as on `openvidial`."""
        kinds = {isinstance(model, DualVD) for model in self.inputs.models}
        if len(kinds) > 1:
            raise InputError("A DualVD cannot be averaged with a generator. Give it to --dualvd.")
        return True in kinds

    # Data

    def open_data(self) -> Manifest:
        manifest = super().open_data()
        for split in manifest.splits.values():
            for files in split.features.values():
                files["features"] = files["objects"]  # `image_stores` takes their mean
        return manifest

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

    def turns(self, split: str) -> Turns:
        corpus = load_corpus(self.inputs.manifest, split)
        generating = self.mode is Mode.GENERATE and len(corpus.dialogs.asked())
        rounds = corpus.dialogs.asked() if generating else self._answered(split, corpus.dialogs)
        return dialog_turns(corpus, self.inputs.manifest.tokenizer, rounds)

    def stores(self, split: str, files: Mapping[str, FeatureFile], turns: Turns) -> Any:
        image_ids = rounds_of(turns).dialogs.image_ids
        return image_stores(split_regions(self.inputs.manifest, split, files, image_ids), turns)

    def load_dataset(self, split: str, **_: Any) -> None:
        if not self.ranks_only:
            super().load_dataset(split)
            if self.run and (
                self.run.generation.score_reference or self.run.generation.prefix_size
            ):
                self.require_answers(split)
            return
        corpus = load_corpus(self.inputs.manifest, split)
        dialogs = corpus.dialogs
        if self.inputs.tokenizer.vocabulary.pretrained:
            corpus = Corpus.encode(dialogs, self.inputs.tokenizer)
        regions = self._regions(split, dialogs, *self.inputs.models)
        in_batch = self.cfg.in_batch_negatives and self.trains_on(split)
        kind = InBatchDataset if in_batch else VisDialDataset
        dataset = kind(corpus, regions.read, dialogs.asked(), *self.limits())
        if self.mode is not Mode.GENERATE:
            dataset = replace(dataset, rounds=self._answered(split, dialogs))
        if self.trains_on(split):
            dataset = replace(dataset, shuffle_seed=self.cfg.seed)
        counts = len(dataset.rounds), len(np.unique(dataset.dialogs))
        logger.info("{}: {:,} questions in {:,} dialogs".format(split, *counts))
        self.datasets[split] = dataset

    def _answered(self, split: str, dialogs: Dialogs) -> np.ndarray:
        """The rounds to train or to validate on."""
        wanted = dialogs.truth != UNKNOWN
        if not wanted.any():
            raise _unanswered(split)
        if self.cfg.annotated_only and self.trains_on(split):
            wanted &= dialogs.relevance.lengths() > 0
        return np.flatnonzero(wanted)

    def require_answers(self, split: str) -> None:
        if _withholds(self.datasets[split], slice(None)):
            raise _unanswered(split)

    def captions(self, split: str, turns: Turns) -> tuple[ReadCaptions, np.ndarray]:
        self._require_captions(split)
        return rounds_of(turns).dialogs.dense_texts, turns.episode

    def _require_captions(self, split: str) -> None:
        if "captions" not in self.inputs.manifest.split(split).extra:
            raise InputError(
                f"{self.cfg.data}: split '{split}' has no dense captions. Prepare it again with "
                "--captions, or choose an architecture that needs none: dualvd_glcap, "
                "dualvd_vismod, dualvd_visnorel, dualvd_objrep or dualvd_relrep."
            )

    def _regions(self, split: str, dialogs: Dialogs, *models: DualVD) -> RegionFiles:
        if any("captions" in model.needs for model in models):
            self._require_captions(split)
        files = self.inputs.feature_files(split, *models)
        return split_regions(self.inputs.manifest, split, files, dialogs.image_ids)

    def limits(self) -> Limits:
        limits = Limits(*map(self.inputs.setting, Limits._fields))
        if limits.max_sentence_len < 1:
            raise InputError("--max-sentence-len must be 1 or more.")
        return limits

    # Training

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> Any:
        model: Any = super().build_model(cfg, from_checkpoint)
        if self.ranks_only and self.inputs.saved is None and not model.metadata.pretrained:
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
        dense = getattr(run.criterion, "dense_weight", 0)
        if self.cfg.in_batch_negatives and (dense or not self.ranks_only):
            raise InputError("--in-batch-negatives is for a DualVD without --dense-weight.")
        super().check_training(run)
        wanted = {
            "--best-checkpoint-metric ndcg": run.checkpoint.best_checkpoint_metric == "ndcg"
            and run.dataset.valid_subset.split(",")[0],
            "--dense-weight": dense and run.dataset.train_subset,
            "--annotated-only": self.cfg.annotated_only and run.dataset.train_subset,
        }
        for flag, split in wanted.items():
            if split and not self.inputs.manifest.split(split).counts["annotated rounds"]:
                raise InputError(
                    f"{flag} needs dense annotations, and split '{split}' has none. "
                    "Prepare it again with --dense."
                )

    def logged_metrics(self, run: DictConfig) -> list[str]:
        return ["loss", *HEADINGS] if self.ranks_only else super().logged_metrics(run)

    # Ranking and generating

    def ranker(self, models: Sequence[Any], dataset: VisDialDataset) -> Ranker:
        return Ranker(models, dataset, lambda: self.precision.autocast(models[0]))

    def more_terms(self) -> dict[str, Scorer]:
        terms: dict[str, Scorer] = {}
        for path in utils.split_paths(self.cfg.dualvd) if self.cfg.dualvd else ():
            if not isinstance(model := load_model(path), DualVD):
                raise InputError(f"--dualvd {path}: this is a {model.arch}, not a DualVD.")
            settings = model.metadata.settings
            limits = Limits(**{name: settings[name] for name in Limits._fields if name in settings})
            terms[f"dualvd {len(terms) + 1}" if terms else "dualvd"] = DualVDScorer([model], limits)
        return terms | super().more_terms()

    def contexts(self, split: str, dataset: ReplyDataset, reranker: Reranker) -> Contexts:
        turns, dialogs = dataset.turns, rounds_of(dataset.turns).dialogs

        def scenes(*models: DualVD) -> Scenes:
            return Scenes(dialogs, self._regions(split, dialogs, *models), turns)

        images: dict[Any, ImageReader] = {
            model: scenes(model) if isinstance(model, DualVD) else self.images(split, turns, model)
            for model in reranker.models
        }
        if self.ranks_only:
            images[self.inputs.models[0]] = scenes(*cast(list[DualVD], self.inputs.models))
        return Contexts(dataset, images)

    def forward_term(self, models: Sequence[Any]) -> Any:
        if self.ranks_only:
            return DualVDScorer(models, self.limits())
        return super().forward_term(models)

    def rank(self, split: str, batch_size: int, workers: int) -> tuple[Dialogs, Iterator[Ranking]]:
        """Every round of a split that has options, under the MI flags."""
        models = self.inputs.models
        if self.ranks_only and not self.reranked:
            self.load_dataset(split)
            whole = self.dataset(split)
            return whole.corpus.dialogs, self.ranker(models, whole).over(whole, batch_size, workers)
        forward, reranker, turns = (
            self.forward_term(models),
            self.build_reranker(),
            self.turns(split),
        )
        images = TurnImages({}, 0) if self.ranks_only else self.images(split, turns)
        dataset, rounds = self.episodes(turns, images).replies(), rounds_of(turns)
        scorer = OptionScorer(forward, reranker, self.contexts(split, dataset, reranker))
        writer = self.nbest_writer(split, dataset, reranker, self.origin("rank", reranker, turns))

        def rankings() -> Iterator[Ranking]:
            with self.precision.autocast(models[0]):
                yield from rank_rounds(scorer, rounds, batch_size, writer)

        return rounds.dialogs, rankings()

    def build_generator(
        self, models: Sequence[Any], args: Any, extra_gen_cls_kwargs: Any = None, **_: Any
    ) -> Search:
        if not self.datasets:
            raise InputError(
                "--task visdial asks about an image. Use fairseq-generate, or `mmdial chat`."
            )
        if not self.ranks_only:
            return super().build_generator(models, args, extra_gen_cls_kwargs)
        if self.reranked:
            raise InputError("A DualVD writes no answers to rerank. Give MI to `mmdial rank`.")
        for flag in _WRITING_FLAGS:
            if getattr(args, flag, None):
                raise InputError(f"A DualVD only ranks. Leave out --{flag.replace('_', '-')}.")
        for model in models:
            self.precision.pack(model)
        choose_scoring(self.run, "exact_match")
        (dataset,) = self.datasets.values()
        return BestAnswers(
            self.ranker(models, dataset), dataset.corpus.dialogs, self.tokenizer, args.nbest
        )

    def inference_step(self, generator: Any, models: Any, sample: Any, **options: Any) -> Any:
        lists = super().inference_step(generator, models, sample, **options)
        for dataset in self.datasets.values() if self.mode is Mode.GENERATE else ():
            if isinstance(dataset, ReplyDataset) and _withholds(dataset, sample["id"].tolist()):
                sample["target"] = None
        return lists


def _withholds(dataset: ReplyDataset, indices: list[int] | slice) -> bool:
    return UNKNOWN in rounds_of(dataset.turns).sentences[dataset.positions[indices]]


def _unanswered(split: str) -> InputError:
    return InputError(
        f"Split '{split}' has no true answers, so it cannot be trained or validated on. "
        "`mmdial rank` writes its submission file."
    )
