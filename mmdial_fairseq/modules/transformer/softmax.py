"""A float32 softmax over the vocabulary that never holds a float32 copy of all the logits."""

from typing import Any

import torch
from torch import Tensor

_CACHED = 2**20  # logits taken at a time on a CPU, so that they stay in its cache


def log_normalizer(logits: Tensor) -> Tensor:
    """(N, V) -> (N,): subtracting it from a row's logits gives its log-probabilities."""
    rows = max(2, _CACHED // logits.size(1)) if logits.device.type == "cpu" else len(logits)
    # torch's log_softmax is one pass, where its logsumexp is four.
    first = [part.log_softmax(1, dtype=torch.float32)[:, 0].clone() for part in logits.split(rows)]
    return logits[:, 0].float() - torch.cat(first)


def pick_log_probs(logits: Tensor, tokens: Tensor) -> Tensor:
    """(N, V) and (N,) -> (N,): each row's log-probability of its token."""
    return _Pick.apply(logits, tokens[:, None])


class _Pick(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, tokens: Tensor) -> Tensor:
        picked = logits.gather(1, tokens)[:, 0].float() - log_normalizer(logits)
        ctx.save_for_backward(logits, tokens, picked)
        return picked

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        logits, tokens, picked = ctx.saved_tensors
        slopes = logits.softmax(1).mul_(-grad[:, None].to(logits.dtype))  # -p for other tokens
        own = -picked.expm1() * grad  # 1 - p, which would round to 0 in half precision
        slopes[torch.arange(len(own), device=own.device), tokens[:, 0]] = own.to(logits.dtype)
        return slopes, None
