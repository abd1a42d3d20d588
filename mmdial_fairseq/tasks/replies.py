"""What both tasks do with generators and their scorers. Each says where its turns come from."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from fairseq.criterions import CRITERION_REGISTRY
from omegaconf import II, DictConfig

from mmdial_fairseq.checkpoint.metadata import Metadata
from mmdial_fairseq.compat.checkpoints import first_checkpoint
from mmdial_fairseq.compat.commands import Mode
from mmdial_fairseq.data.captions import CaptionTokens, ReadCaptions
from mmdial_fairseq.data.features import FeatureFile, Reindexed
from mmdial_fairseq.data.openvidial.examples import Episodes
from mmdial_fairseq.data.openvidial.replies import ReplyDataset
from mmdial_fairseq.data.openvidial.turns import TurnImages, Turns
from mmdial_fairseq.errors import InputError
from mmdial_fairseq.models.base import DialogModel, option
from mmdial_fairseq.models.generators import Generator, require_generators
from mmdial_fairseq.scoring.nbest import NBestWriter, data_digest, system_digest
from mmdial_fairseq.scoring.priors import Frequency
from mmdial_fairseq.scoring.reranking import Contexts, RerankedSearch, Reranker, list_size
from mmdial_fairseq.scoring.scorer import SCORERS, Scorer
from mmdial_fairseq.search.beam import BeamSearch, Search
from mmdial_fairseq.search.flags import check_language_model, check_search_flags
from mmdial_fairseq.tasks import summaries
from mmdial_fairseq.tasks.base import DialogConfig, DialogTask
from mmdial_fairseq.text.keys import key_of
from mmdial_fairseq.text.tokenizers import JoinedPieces, Tokenizer, Words

logger = logging.getLogger(__name__)


@dataclass
class ReplyConfig(DialogConfig):
    max_src_sent: int | None = option(
        None,
        "turns of context, or 0 for as many as fit (default: the checkpoint's, or 5; "
        "for visdial, 0)",
    )
    max_obj: int | None = option(
        None, "objects read from each image (default: the checkpoint's, or 20; for visdial, 100)"
    )
    max_captions: int | None = option(
        None, "captions read of an image, the best first (default: the checkpoint's, or 6)"
    )
    negatives: int = option(1, "other images drawn for each turn, when training a discriminator")

    beam_stop: str = option(
        "best",
        "best: search until no beam scores better than the finished hypotheses; "
        "first: stop once --beam have finished, as fairseq does",
    )
    backward_model: str | None = option(None, "a backward_text checkpoint to rerank with")
    discriminator: str | None = option(
        None, "discriminator checkpoints to rerank with, as a.pt or a.pt:b.pt"
    )
    mi_terms: str | None = option(
        None, "more terms, as a or a,b: length, frequency, consensus, or a --user-dir's"
    )
    mi_weights: str | None = option(
        None,
        "a weight for --path, the backward model, each discriminator, each DualVD and each of "
        "--mi-terms, as in 0.5,0.2,0.3 (default: equal; `mmdial tune` finds better ones)",
    )
    mi_nbest: int | None = option(None, "how many hypotheses to rerank (default: --beam)")
    nbest_out: str | None = option(
        None, "write each reply's hypotheses and their scores to this JSON Lines file"
    )

    eval_bleu: bool = option(False, "also log bleu1, bleu2 and bleu (BLEU-4) in validation")
    eval_bleu_args: str = option(
        "{}", "search flags for --eval-bleu as JSON, as in '{\"beam\": 1}'"
    )
    eval_bleu_print_samples: bool = option(False, "log one reply from each validation batch")

    post_process: str | None = II("common_eval.post_process")


class ReplyTask(DialogTask):
    defaults: ClassVar = DialogTask.defaults | {"max_captions": 6}
    training_flags: ClassVar[tuple[str, ...]] = ("negatives", "eval_bleu_args", "beam_stop")
    mi_flags: ClassVar[tuple[str, ...]] = (
        *("backward_model", "discriminator", "mi_terms", "mi_weights", "mi_nbest", "nbest_out"),
    )
    metrics: ClassVar = {
        **dict.fromkeys(("loss", "ppl", "nll_loss", "bits_per_reply"), False),
        **dict.fromkeys(("accuracy", *summaries.BLEU_ORDERS), True),
    }

    def __init__(self, cfg: ReplyConfig, mode: Mode, run: DictConfig | None) -> None:
        super().__init__(cfg, mode, run)
        for name, least in {
            "max_src_sent": 0,
            "max_obj": 1,
            "negatives": 1,
            "mi_nbest": 1,
            "max_captions": 1,
        }.items():
            if getattr(cfg, name) is not None and getattr(cfg, name) < least:
                raise InputError(f"--{name.replace('_', '-')} must be {least} or more.")
        # What --mi-terms may name.
        self.terms: dict[str, Callable[[], Scorer]] = {
            "frequency": lambda: Frequency(self.reply_counts()),
            **SCORERS,
        }
        if run and mode is Mode.GENERATE:  # fairseq asks for the dictionary before it loads a model
            self.inputs.saved = Metadata.read(first_checkpoint(run))
        if run and run.generation.lm_path:
            check_language_model(run.generation.lm_path, len(self.tokenizer.vocabulary))

    # Data

    def turns(self, split: str) -> Turns:
        raise NotImplementedError

    def stores(self, split: str, files: Mapping[str, FeatureFile], turns: Turns) -> Any:
        """For each of a split's files, a store whose rows are the turns' positions."""
        raise NotImplementedError

    def captions(self, split: str, turns: Turns) -> tuple[ReadCaptions, np.ndarray]:
        """What reads a split's captions, and each position's row there."""
        raise NotImplementedError

    @property
    def tokenizer(self) -> Tokenizer:
        return self.inputs.tokenizer

    def build_bpe(self, args: Any) -> Any:
        """DATA's own tokenizer, so that no --bpe flag is needed."""
        if self.tokenizer.lossy:
            return None  # its dictionary prints plain text
        joined = self.cfg.post_process == self.tokenizer.vocabulary.tokenizer == "sentencepiece"
        return JoinedPieces(self.tokenizer.vocabulary) if joined else self.tokenizer

    def images(self, split: str, turns: Turns, *models: DialogModel) -> TurnImages:
        """A split's features, as these models or else the task's read them."""
        stores = self.stores(split, self.inputs.feature_files(split, *models), turns)
        if any("captions" in model.needs for model in models or self.inputs.models):
            stores["captions"] = self.caption_store(*self.captions(split, turns))
        return TurnImages(stores, self.inputs.setting("max_obj", *models))

    def caption_store(self, captions: ReadCaptions, rows: np.ndarray) -> Reindexed:
        most = self.inputs.setting("max_captions")
        return Reindexed(CaptionTokens(captions, self.tokenizer, most), rows)

    def episodes(self, turns: Turns, images: TurnImages, *, training: bool = False) -> Episodes:
        return Episodes(
            turns.tokenized_by(self.tokenizer),
            images,
            max_turns=self.inputs.setting("max_src_sent"),
            max_positions=min(model.max_positions()[0] for model in self.inputs.models),
            first_turns=False,
            negatives=self.cfg.negatives,
            seed=self.cfg.seed,
            training=training,
        )

    def load_dataset(self, split: str, **_: Any) -> None:
        turns = self.turns(split)
        episodes = self.episodes(turns, self.images(split, turns), training=self.trains_on(split))
        self.datasets[split] = dataset = self.inputs.models[0].examples(episodes)
        note = "; text is pretokenized" if self.inputs.manifest.vocabulary.pretokenized else ""
        note += "; each context begins with a caption" * dataset.turns.captioned
        logger.info(f"{split}: {len(dataset):,} samples from {len(turns):,} turns{note}")

    def reply_counts(self) -> Counter[int]:
        """How often each reply is given in train, by its text's key."""
        if not Path(self.cfg.data or os.devnull).is_dir():
            raise InputError("The term frequency counts train's replies. Name DATA, as `data`.")
        turns = self.turns("train")
        positions = self.episodes(turns, TurnImages({}, 0)).replies().positions
        return Counter(key_of(turns.text(position)) for position in positions)

    # Training

    def check_training(self, run: DictConfig) -> None:
        metric = run.checkpoint.best_checkpoint_metric
        if metric in summaries.BLEU_ORDERS and not self.cfg.eval_bleu:
            raise InputError(f"--best-checkpoint-metric {metric} needs --eval-bleu.")
        if self.cfg.eval_bleu and not isinstance(self.inputs.models[0], Generator):
            raise InputError("--eval-bleu needs a model that generates. Leave it out here.")
        check_search_flags(summaries.search_flags(self.cfg.eval_bleu_args), self.cfg.beam_stop)
        super().check_training(run)

    def logged_metrics(self, run: DictConfig) -> list[str]:
        if run.criterion._name == "negative_sampling":
            return ["loss", "accuracy"]
        logged = ["loss", "ppl", "bits_per_reply"]
        if run.criterion._name == "label_smoothed_cross_entropy" or run.optimization.sentence_avg:
            logged.append("nll_loss")
        if getattr(run.criterion, "report_accuracy", False):
            logged.append("accuracy")
        return [*logged, *(summaries.BLEU_ORDERS if self.cfg.eval_bleu else ())]

    def train_step(self, sample: Any, model: Any, criterion: Any, *args: Any, **kw: Any) -> Any:
        return super().train_step(_for_criterion(sample, criterion), model, criterion, *args, **kw)

    def valid_step(self, sample: Any, model: Any, criterion: Any) -> Any:
        loss, size, log = super().valid_step(_for_criterion(sample, criterion), model, criterion)
        if self.cfg.eval_bleu:
            models, show = self.inputs.models, self.cfg.eval_bleu_print_samples
            search = self.build_search(models, summaries.search_flags(self.cfg.eval_bleu_args))
            lists = self.inference_step(search, models, sample)
            log |= summaries.bleu_log(sample, lists, self.tokenizer, show=show)
        return loss, size, log

    def reduce_metrics(self, logging_outputs: list[dict[str, Any]], criterion: Any) -> None:
        super().reduce_metrics(logging_outputs, criterion)
        summaries.reduce_bleu(logging_outputs)
        if type(criterion) in map(CRITERION_REGISTRY.get, Generator.criterions):
            summaries.reduce_bits(logging_outputs)

    # Generating

    @property
    def reranked(self) -> bool:
        return any(getattr(self.cfg, name) for name in self.mi_flags)

    def build_search(self, models: Sequence[Any], flags: Any, **language_model: Any) -> Search:
        require_generators(models, reranked=self.reranked)
        check_search_flags(flags, self.cfg.beam_stop)
        if flags.lm_path and not language_model:
            raise InputError("Only fairseq-generate reads --lm-path. Leave it out here.")
        if isinstance(self.tokenizer, Words) and not flags.unkpen:
            flags.unkpen = 1e4  # whole words leave many unknown, and "<unk>" answers nothing
        settings = {"stop": self.cfg.beam_stop, **language_model}
        return super().build_generator(models, flags, BeamSearch, settings)

    def forward_term(self, models: Sequence[Any]) -> Any:
        """What gives the first term of candidates that no search has scored."""
        require_generators(models, reranked=True)
        return models

    def more_terms(self) -> dict[str, Scorer]:
        """Those that follow the discriminators, by name."""
        names = self.cfg.mi_terms.split(",") if self.cfg.mi_terms else []
        if unknown := [name for name in names if name not in self.terms]:
            raise InputError(
                f"--mi-terms {unknown[0]}: no scorer has that name. Give the --user-dir that "
                f"registers it{''.join(f', or choose {name}' for name in self.terms)}."
            )
        return {name: self.terms[name]() for name in names}

    def build_reranker(self) -> Reranker:
        reranker, first = Reranker(self.cfg, self.more_terms()), self.inputs.models[0]
        for model in reranker.models:
            self.precision.pack(model.to(next(first.parameters())))
        return reranker

    def contexts(self, split: str, dataset: ReplyDataset, reranker: Reranker) -> Contexts:
        return Contexts(dataset, {m: self.images(split, dataset.turns, m) for m in reranker.models})

    def nbest_writer(
        self, split: str, dataset: ReplyDataset, reranker: Reranker, origin: dict[str, str]
    ) -> NBestWriter | None:
        if not self.cfg.nbest_out:
            return None
        pretokenized = self.inputs.manifest.vocabulary.pretokenized
        shared = {
            "split": split,
            "pretokenized": pretokenized,
            **origin,
            "weights": reranker.weights,
        }
        expected = len(self.batching.select(np.arange(len(dataset))))
        path = self.batching.shard_path(Path(self.cfg.nbest_out))
        return NBestWriter(path, dataset, shared, expected)

    def build_generator(
        self, models: Sequence[Any], args: Any, extra_gen_cls_kwargs: Any = None, **_: Any
    ) -> Search:
        search = self.build_search(models, args, **extra_gen_cls_kwargs or {})
        for model in models:
            self.precision.pack(model)
        if not self.datasets:
            if self.run and (self.inputs.needs or self.reranked):
                raise InputError(
                    "fairseq-interactive passes on text only, so it serves no_visual without MI. "
                    "Use `mmdial chat` for images and reranking."
                )
            return search
        if args.constraints:
            raise InputError("DATA holds no --constraints. Type them into fairseq-interactive.")
        ((split, dataset),) = self.datasets.items()
        size = list_size(self.cfg.mi_nbest, args)
        reranker = self.build_reranker() if self.reranked else None
        flags = {name: str(args[name]) for name in args if name not in ("nbest", "lm_path")}
        origin = self.origin([flags, self.cfg.beam_stop, size], reranker, dataset.turns)
        pretokenized = self.inputs.manifest.vocabulary.pretokenized
        summaries.choose_scoring(self.run, "word_bleu", pretokenized=pretokenized)
        if reranker is None:
            return search
        contexts = self.contexts(split, dataset, reranker)
        writer = self.nbest_writer(split, dataset, reranker, origin)
        return RerankedSearch(search, size, reranker, contexts, writer)

    def inference_step(self, generator: Any, models: Any, sample: Any, **options: Any) -> Any:
        lists = super().inference_step(generator, models, sample, **options)
        for dataset in self.datasets.values() if self.mode is Mode.GENERATE else ():
            if isinstance(dataset, ReplyDataset) and self.tokenizer.lossy:
                texts = dataset.verbatim(sample["id"].cpu().numpy())  # fairseq prints these next
                sample["net_input"]["src_tokens"], sample["target"] = texts
        return lists

    def origin(self, search: object, reranker: Reranker | None, turns: Turns) -> dict[str, str]:
        """What tells this run's output from another system's, and from that for other data."""
        settings = [
            search,
            {name: self.inputs.setting(name) for name in self.defaults},
            reranker and [reranker.weights, list(reranker.own)],
        ]
        system = system_digest(self.inputs.models + (reranker.models if reranker else []), settings)
        data = data_digest(turns)
        logger.info(f"system {system}, data {data}")
        return {"system": system, "data": data}


def _for_criterion(sample: Any, criterion: Any) -> Any:
    """Ask the generator for the cheapest form of output that this criterion can take."""
    form = {}
    if type(criterion) is CRITERION_REGISTRY["cross_entropy"]:
        form = {"target": sample["target"]}
    elif type(criterion) is CRITERION_REGISTRY["label_smoothed_cross_entropy"]:
        form = {"packed": not criterion.ignore_prefix_size}
    return {**sample, "net_input": {**sample["net_input"], **form}}
