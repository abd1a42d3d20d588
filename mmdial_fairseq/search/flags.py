"""Refusing search flags that cannot work, or that would do nothing."""

from typing import Any

from mmdial_fairseq.compat.checkpoints import peek_checkpoint
from mmdial_fairseq.errors import InputError

_UNAVAILABLE = {
    "print_alignment": "Attention weights are not kept.",
    "retain_dropout": "For variety, use --sampling.",
    "print_step": "It is for fairseq's non-autoregressive models.",
    "retain_iter_history": "It is for fairseq's non-autoregressive models.",
}


def check_search_flags(flags: Any, stop: str) -> None:
    """`flags` is fairseq's `GenerationConfig`."""
    for name, reason in _UNAVAILABLE.items():
        if getattr(flags, name):
            raise InputError(f"--{name.replace('_', '-')} is not available. {reason}")
    kinds = {
        "--sampling": flags.sampling,
        "--diverse-beam-groups": flags.diverse_beam_groups > 0,
        "--diversity-rate": flags.diversity_rate > -1,
        "--match-source-len": flags.match_source_len,
        "--constraints": flags.constraints,
    }
    chosen = [flag for flag, given in kinds.items() if given]
    truncated = max(flags.sampling_topk, flags.sampling_topp) >= 0
    faults = {
        f"--beam-stop {stop}: choose best or first.": stop not in ("best", "first"),
        "--beam must be 1 or more.": flags.beam < 1,
        "--temperature must be above 0.": flags.temperature <= 0,
        f"Choose one of {' and '.join(chosen)}.": len(chosen) > 1,
        "--sampling-topk and --sampling-topp need --sampling.": truncated and not flags.sampling,
        "--beam must be a multiple of --diverse-beam-groups.": flags.diverse_beam_groups > 0
        and flags.beam % flags.diverse_beam_groups,
        "--min-len cannot be more than --max-len-b.": flags.min_len > flags.max_len_b
        and not flags.max_len_a,
    }
    for message, found in faults.items():
        if found:
            raise InputError(message)


def check_language_model(path: str, size: int) -> None:
    """`size` is that of DATA's dictionary, which fairseq will build the model with."""
    weights = peek_checkpoint(path)["model"]
    words = weights.get("decoder.embed_tokens.weight", ())
    if any(name.startswith("encoder.") for name in weights) or len(words) not in (0, size):
        raise InputError(
            f"--lm-path {path} is not a language model over DATA's dict.txt. Train one with "
            "fairseq's --task language_modeling, or leave the flag out."
        )
