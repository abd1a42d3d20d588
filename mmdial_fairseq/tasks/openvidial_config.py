"""The flags of `--task openvidial`."""

from dataclasses import dataclass

from omegaconf import II

from mmdial_fairseq.models.base import option
from mmdial_fairseq.tasks.base import DialogConfig


@dataclass
class OpenViDialConfig(DialogConfig):
    max_src_sent: int | None = option(
        None, "turns of context, or 0 for as many as fit (default: the checkpoint's, or 5)"
    )
    max_obj: int | None = option(
        None, "objects read from each image (default: the checkpoint's, or 20)"
    )
    predict_first_turn: bool | None = option(
        None, "also predict each episode's first turn, from its image alone"
    )
    negatives: int = option(1, "other images drawn for each turn, when training a discriminator")

    backward_model: str | None = option(None, "a backward_text checkpoint to rerank with")
    discriminator: str | None = option(
        None, "discriminator checkpoints to rerank with, as a.pt or a.pt:b.pt"
    )
    mi_weights: str | None = option(
        None,
        "forward, backward and a weight for each discriminator, as in 0.5,0.2,0.3 "
        "(default: equal; `mmdial tune` finds better ones)",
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
