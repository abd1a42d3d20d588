"""`--task openvidial`: generate the next turn of a dialog in which every turn has an image."""

import logging
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from fairseq import utils
from fairseq.criterions import CRITERION_REGISTRY
from fairseq.data import Dictionary
from fairseq.tasks import register_task
from omegaconf import DictConfig
from torch import Tensor

from mmdial_fairseq.data.dictionary import ContextDictionary
from mmdial_fairseq.data.features import FeatureStore
from mmdial_fairseq.data.manifest import Manifest
from mmdial_fairseq.data.openvidial.dataset import Sight
from mmdial_fairseq.data.openvidial.directory import TASK, by_position, load_turns, open_directory
from mmdial_fairseq.data.openvidial.pairs import PairDataset
from mmdial_fairseq.data.openvidial.replies import BackwardDataset, ReplyDataset, Window
from mmdial_fairseq.data.openvidial.tokenizer import JoinedPieces, Tokenizer
from mmdial_fairseq.data.openvidial.turns import Turns
from mmdial_fairseq.data.openvidial.typed import TypedContexts, encode_context
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.generation.beam import BeamSearch, Search
from mmdial_fairseq.generation.mutual_information import Reranker, list_size, parse_weights
from mmdial_fairseq.generation.nbest import NBestWriter
from mmdial_fairseq.generation.scorers import load_scorer, require_generators
from mmdial_fairseq.generation.stock import StockModel
from mmdial_fairseq.models.base import DialogModel
from mmdial_fairseq.models.discriminators import Discriminator
from mmdial_fairseq.models.generators import BackwardText, Generator
from mmdial_fairseq.tasks.base import DialogTask
from mmdial_fairseq.tasks.openvidial_bleu import BLEU_ORDERS, bleu_log, reduce_bleu, search_flags
from mmdial_fairseq.tasks.openvidial_config import OpenViDialConfig

logger = logging.getLogger(__name__)

_GENERATION_BATCH = 64  # where only --max-tokens limits it, which would allow over a thousand


@register_task(TASK, dataclass=OpenViDialConfig)
class OpenViDialTask(DialogTask):
    name = TASK
    defaults: ClassVar[dict[str, Any]] = {
        **DialogTask.defaults,
        "max_src_sent": 5,
        "max_obj": 20,
        "predict_first_turn": False,
    }
    maximized = ("accuracy", *BLEU_ORDERS)

    def __init__(self, cfg: OpenViDialConfig, **kwargs: Any) -> None:
        super().__init__(cfg, **kwargs)
        for name, least in {"max_src_sent": 0, "max_obj": 1, "negatives": 1, "mi_nbest": 1}.items():
            if getattr(cfg, name) is not None and getattr(cfg, name) < least:
                raise InputError(f"--{name.replace('_', '-')} must be {least} or more.")
        self._nbest: NBestWriter | None = None

    # Data

    @cached_property
    def manifest(self) -> Manifest:
        return open_directory(Path(self.cfg.data))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer.of(self.vocabulary)

    @cached_property
    def source_dictionary(self) -> Dictionary:
        return ContextDictionary(self.vocabulary.symbols)

    def build_bpe(self, args: Any) -> Any:
        """DATA's own tokenizer, so that no --bpe flag is needed."""
        joined = self.cfg.post_process == self.vocabulary.tokenizer == "sentencepiece"
        return JoinedPieces(self.vocabulary) if joined else self.tokenizer

    def uses(self, model: DialogModel, setting: str) -> bool:
        return "objects" in model.needs if setting == "max_obj" else super().uses(model, setting)

    def load_dataset(self, split: str, **_: Any) -> None:
        turns, model = load_turns(self.manifest, split), self.models[0]
        stores = self.stores(split, turns)
        seed = self.cfg.seed if self.run and split == self.run.dataset.train_subset else None
        positions = np.flatnonzero(np.arange(len(turns)) > turns.opening)
        if isinstance(model, Discriminator):
            sight = Sight(stores, self.setting("max_obj"))
            training = seed is not None
            dataset = PairDataset(
                turns, sight, self.cfg.negatives, self.cfg.seed, training=training
            )
        elif isinstance(model, BackwardText):
            dataset = BackwardDataset(turns, positions, seed)
        else:
            positions = np.arange(len(turns)) if self.setting("predict_first_turn") else positions
            for_scorers = [self.stores(split, turns, each) for each in self.discriminators]
            dataset = self.reply_dataset(turns, positions, stores, for_scorers, seed)
        if not len(dataset):
            raise InputError(
                f"{self.cfg.data}: no episode of '{split}' has a second turn, so there is nothing "
                "to reply to. To predict first turns from their images, add --predict-first-turn."
            )
        self.datasets[split] = dataset
        note = "; text is pretokenized" if self.manifest.vocabulary.pretokenized else ""
        logger.info(f"{split}: {len(dataset):,} samples from {len(turns):,} turns{note}")

    def stores(self, split: str, turns: Turns, *models: DialogModel) -> dict[str, FeatureStore]:
        """The split's features, by turn position, for these models or else the task's."""
        return by_position(self.manifest, split, self.feature_files(split, *models), turns)

    def reply_dataset(
        self,
        turns: Turns,
        positions: np.ndarray,
        stores: Mapping[str, FeatureStore],
        scorer_stores: Sequence[Mapping[str, FeatureStore]] = (),
        seed: int | None = None,
    ) -> ReplyDataset:
        """The replies at `positions`, with stores for the generators and for each discriminator."""
        sight = Sight(stores, self.setting("max_obj"))
        regions = sight.read(positions[:0])["objects"].size(1) if "objects" in stores else 0
        room = min(model.max_positions()[0] for model in self.models)
        scorer_sights = [
            Sight(each, self.cfg.max_obj or model.card.settings["max_obj"])
            for each, model in zip(scorer_stores, self.discriminators, strict=True)
        ]
        window = Window(self.setting("max_src_sent"), room, regions)
        return ReplyDataset(turns, positions, window, sight, scorer_sights=scorer_sights, seed=seed)

    def get_batch_iterator(self, dataset: Any, **options: Any) -> Any:
        if self.generating:
            options["max_sentences"] = options.get("max_sentences") or _GENERATION_BATCH
        iterator = super().get_batch_iterator(dataset, **options)
        if self.generating and self.cfg.nbest_out and dataset in self.datasets.values():
            path = Path(self.cfg.nbest_out)
            if self.cfg.num_shards > 1:
                path = path.with_suffix(f".shard{self.cfg.shard_id}{path.suffix}")
            expected = sum(map(len, iterator.frozen_batches))
            self._nbest = NBestWriter(
                path, dataset, Tokenizer.of(self.manifest.vocabulary), expected
            )
        return iterator

    # fairseq-interactive

    def get_interactive_tokens_and_lengths(
        self, lines: list[str], encode_fn: Any
    ) -> tuple[list[Any], list[int]]:
        return [encode_context(line, self.tokenizer) for line in lines], []

    def build_dataset_for_inference(
        self, src_tokens: list[Any], src_lengths: list[int], constraints: Tensor | None = None
    ) -> TypedContexts:
        if self.needs or self.backward_model or self.discriminators:
            raise InputError(
                "fairseq-interactive passes on text only, so it serves no_visual without MI. "
                "Use `mmdial chat` for images and reranking."
            )
        turns, positions = TypedContexts.layout(src_tokens)
        return TypedContexts(self.reply_dataset(turns, positions, {}), constraints)

    # Training

    def check_run(self, run: DictConfig) -> None:
        super().check_run(run)
        metric, generator = (
            run.checkpoint.best_checkpoint_metric,
            isinstance(self.models[0], Generator),
        )
        if self.cfg.eval_bleu and not generator:
            raise InputError("--eval-bleu needs a model that generates. Leave it out here.")
        if metric in BLEU_ORDERS and not self.cfg.eval_bleu:
            raise InputError(f"--best-checkpoint-metric {metric} needs --eval-bleu.")
        search_flags(self.cfg.eval_bleu_args)
        smoothed = getattr(run.criterion, "report_accuracy", False)
        absent = ("ppl", "nll_loss") if not generator else () if smoothed else ("accuracy",)
        if metric in absent and run.criterion._name in self.models[0].criterions:
            raise InputError(f"{self.models[0].arch} logs no {metric}. Choose the best by loss.")

    def train_step(self, sample: Any, model: Any, criterion: Any, *args: Any, **kw: Any) -> Any:
        return super().train_step(_for_criterion(sample, criterion), model, criterion, *args, **kw)

    def valid_step(self, sample: Any, model: Any, criterion: Any) -> Any:
        loss, size, log = super().valid_step(_for_criterion(sample, criterion), model, criterion)
        if self.cfg.eval_bleu:
            search = self._search(self.models, search_flags(self.cfg.eval_bleu_args))
            lists = self.inference_step(search, self.models, sample)
            log |= bleu_log(sample, lists, self.tokenizer, show=self.cfg.eval_bleu_print_samples)
        return loss, size, log

    def reduce_metrics(self, logging_outputs: list[dict[str, Any]], criterion: Any) -> None:
        super().reduce_metrics(logging_outputs, criterion)
        reduce_bleu(logging_outputs)

    # Generating

    @cached_property
    def backward_model(self) -> Generator | None:
        path = self.cfg.backward_model if self.generating else None
        return load_scorer(path, BackwardText, "--backward-model", self.card) if path else None

    @cached_property
    def discriminators(self) -> list[Discriminator]:
        paths = self.cfg.discriminator if self.generating else None
        return [
            load_scorer(path, Discriminator, "--discriminator", self.card)
            for path in (utils.split_paths(paths) if paths else [])
        ]

    def build_generator(self, models: Sequence[Any], args: Any, **options: Any) -> Search:
        require_generators(models)
        scorers = [model for model in (self.backward_model, *self.discriminators) if model]
        for model in (*models, *scorers):
            self.freeze(model.to(next(models[0].parameters())))
        search, cfg = self._search(models, args, **options), self.cfg
        if not (scorers or cfg.mi_weights or cfg.mi_nbest or cfg.nbest_out):
            return search
        if isinstance(models[0], BackwardText):
            raise InputError("MI reranks replies: give --path a forward model, not backward_text.")
        backward, discriminators = self.backward_model, self.discriminators
        weights = parse_weights(
            cfg.mi_weights, backward=bool(backward), discriminators=len(discriminators)
        )
        logger.info(f"MI weights: {','.join(f'{weight:.3g}' for weight in weights)}")
        return Reranker(search, backward, discriminators, weights, list_size(cfg.mi_nbest, args))

    def _search(self, models: Sequence[Any], args: Any, **options: Any) -> Search:
        if getattr(args, "print_alignment", None):
            raise InputError("--print-alignment is not available: attention weights are not kept.")
        stock = super().build_generator([StockModel(model) for model in models], args, **options)
        return stock if getattr(args, "score_reference", False) else BeamSearch(models, stock)

    def inference_step(
        self, generator: Any, models: Any, sample: Any, *args: Any, **kw: Any
    ) -> Any:
        lists = super().inference_step(generator, models, sample, *args, **kw)
        if self._nbest:
            self._nbest.write(sample, lists)
        return lists


def _for_criterion(sample: Any, criterion: Any) -> Any:
    """Ask the generator for the cheapest form of output that this criterion can take."""
    form = {}
    if type(criterion) is CRITERION_REGISTRY["cross_entropy"]:
        form = {"target": sample["target"]}
    elif type(criterion) is CRITERION_REGISTRY["label_smoothed_cross_entropy"]:
        form = {"packed": not criterion.ignore_prefix_size}
    return {**sample, "net_input": {**sample["net_input"], **form}}
