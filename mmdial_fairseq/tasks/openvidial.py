"""`--task openvidial`: generate the next turn of a dialog in which every turn has an image."""

import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from fairseq.criterions import CRITERION_REGISTRY
from fairseq.tasks import register_task
from omegaconf import DictConfig
from torch import Tensor

from mmdial_fairseq.data.openvidial.dataset import Sight
from mmdial_fairseq.data.openvidial.directory import TASK, load_turns
from mmdial_fairseq.data.openvidial.pairs import PairDataset
from mmdial_fairseq.data.openvidial.replies import BackwardDataset
from mmdial_fairseq.data.openvidial.tokenizer import Tokenizer
from mmdial_fairseq.data.openvidial.typed import TypedContexts, encode_context
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.generation.beam import BeamSearch, Search
from mmdial_fairseq.generation.mutual_information import list_size
from mmdial_fairseq.generation.nbest import NBestWriter
from mmdial_fairseq.generation.scorers import Scorers, require_generators
from mmdial_fairseq.generation.stock import StockModel
from mmdial_fairseq.models.discriminators import Discriminator
from mmdial_fairseq.models.generators import BackwardText, Generator
from mmdial_fairseq.tasks.openvidial_bleu import (
    BLEU_ORDERS,
    bleu_log,
    check_bleu_flags,
    reduce_bleu,
    search_flags,
)
from mmdial_fairseq.tasks.openvidial_config import OpenViDialConfig
from mmdial_fairseq.tasks.turns import TurnTask

logger = logging.getLogger(__name__)

_GENERATION_BATCH = 64  # where only --max-tokens limits it, which would allow over a thousand


@register_task(TASK, dataclass=OpenViDialConfig)
class OpenViDialTask(TurnTask):
    name = TASK
    metrics: ClassVar = {
        **dict.fromkeys(("loss", "ppl", "nll_loss"), False),
        **dict.fromkeys(("accuracy", *BLEU_ORDERS), True),
    }

    def __init__(self, cfg: OpenViDialConfig, **kwargs: Any) -> None:
        super().__init__(cfg, **kwargs)
        self._nbest: NBestWriter | None = None

    def load_dataset(self, split: str, **_: Any) -> None:
        turns, model = load_turns(self.manifest, split), self.models[0]
        stores, training = self.stores(split, turns), self.trains_on(split)
        seed = self.cfg.seed if training else None
        positions = np.flatnonzero(np.arange(len(turns)) > turns.opening)
        if isinstance(model, Discriminator):
            sight = Sight(stores, self.setting("max_obj"))
            dataset = PairDataset(
                turns, sight, self.cfg.negatives, self.cfg.seed, training=training
            )
        elif isinstance(model, BackwardText):
            dataset = BackwardDataset(turns, positions, seed)
        else:
            positions = np.arange(len(turns)) if self.setting("predict_first_turn") else positions
            sights = [
                Sight(self.stores(split, turns, scorer), self.max_objects_of(scorer))
                for scorer in self.scorers.discriminators
            ]
            dataset = self.reply_dataset(turns, positions, stores, sights, seed)
        if not len(dataset):
            raise InputError(
                f"{self.cfg.data}: no episode of '{split}' has a second turn, so there is nothing "
                "to reply to. To predict first turns from their images, add --predict-first-turn."
            )
        self.datasets[split] = dataset
        note = "; text is pretokenized" if self.manifest.vocabulary.pretokenized else ""
        logger.info(f"{split}: {len(dataset):,} samples from {len(turns):,} turns{note}")

    def get_batch_iterator(self, dataset: Any, **options: Any) -> Any:
        if self.generating:
            options["max_sentences"] = options.get("max_sentences") or _GENERATION_BATCH
        iterator = super().get_batch_iterator(dataset, **options)
        if self.generating and self.cfg.nbest_out and dataset in self.datasets.values():
            path = Path(self.cfg.nbest_out)
            if self.cfg.num_shards > 1:
                path = path.with_suffix(f".shard{self.cfg.shard_id}{path.suffix}")
            expected = sum(map(len, iterator.frozen_batches))
            (split,) = self.datasets
            tokenizer = Tokenizer.of(self.manifest.vocabulary)  # DATA knows if it is pretokenized
            self._nbest = NBestWriter(path, split, dataset, tokenizer, expected)
        return iterator

    # fairseq-interactive

    def get_interactive_tokens_and_lengths(
        self, lines: list[str], encode_fn: Any
    ) -> tuple[list[Any], list[int]]:
        return [encode_context(line, self.tokenizer) for line in lines], []

    def build_dataset_for_inference(
        self, src_tokens: list[Any], src_lengths: list[int], constraints: Tensor | None = None
    ) -> TypedContexts:
        if self.needs or self.scorers.models:
            raise InputError(
                "fairseq-interactive passes on text only, so it serves no_visual without MI. "
                "Use `mmdial chat` for images and reranking."
            )
        turns, positions = TypedContexts.layout(src_tokens)
        return TypedContexts(self.reply_dataset(turns, positions, {}), constraints)

    # Training

    def check_run(self, run: DictConfig) -> None:
        generator = isinstance(self.models[0], Generator)
        check_bleu_flags(self.cfg, run.checkpoint.best_checkpoint_metric, generator=generator)
        super().check_run(run)

    def logged_metrics(self, run: DictConfig) -> list[str]:
        if not isinstance(self.models[0], Generator):
            return ["loss", "accuracy"]
        logged = ["loss", "ppl"]
        if run.criterion._name == "label_smoothed_cross_entropy" or run.optimization.sentence_avg:
            logged.append("nll_loss")
        if getattr(run.criterion, "report_accuracy", False):
            logged.append("accuracy")
        return [*logged, *(BLEU_ORDERS if self.cfg.eval_bleu else ())]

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
    def scorers(self) -> Scorers:
        if not self.generating:
            return Scorers()
        return Scorers.load(self.cfg.backward_model, self.cfg.discriminator, self.card)

    def build_generator(self, models: Sequence[Any], args: Any, **options: Any) -> Search:
        require_generators(models)
        for model in (*models, *self.scorers.models):
            self.freeze(model.to(next(models[0].parameters())))
        search, cfg = self._search(models, args, **options), self.cfg
        if not (self.scorers.models or cfg.mi_weights or cfg.mi_nbest or cfg.nbest_out):
            return search
        if isinstance(models[0], BackwardText):
            raise InputError("MI reranks replies: give --path a forward model, not backward_text.")
        return self.scorers.reranker(search, cfg.mi_weights, list_size(cfg.mi_nbest, args))

    def _search(self, models: Sequence[Any], args: Any, **options: Any) -> Search:
        if getattr(args, "print_alignment", None):
            raise InputError("--print-alignment is not available: attention weights are not kept.")
        if getattr(args, "retain_dropout", False):
            raise InputError("--retain-dropout is not available. For variety, use --sampling.")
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
