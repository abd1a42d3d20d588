"""Finding and drawing tokens without sorting the vocabulary, which is taken in blocks."""

import functools
import math

import torch
from torch import Tensor

_LIKELY = 128  # most nuclei have no more tokens than this


@functools.cache
def _block(size: int, least: int = 1) -> int:
    """The length of equal blocks, of which there are at least `least` if that can be."""
    return max((b for b in range(2, 65) if size % b == 0 and size // b >= least), default=1)


def top_continuations(
    logits: Tensor, bases: Tensor, k: int, blocks: int = 1
) -> tuple[Tensor, Tensor, Tensor]:
    """The total, the beam and the token (B, k) of each context's k best continuations.

    A total is a logit (B, R, V) plus its beam's base (B, R). The best lie in the k blocks of
    tokens with the best maxima, so only those are sorted. A beam has at least `blocks` of them.
    """
    count, _, size = logits.shape
    block = _block(size, max(k, blocks))
    stride = size // block  # block j holds the tokens j, j + stride, ...
    columns = logits.view(-1, block, 1, stride).permute(0, 3, 1, 2)
    maxima = torch.max_pool2d(columns, (block, 1))  # `amax`, but four times as fast in bfloat16
    maxima = maxima.view(count, -1, stride) + bases[..., None]
    chosen = maxima.flatten(1).topk(k).indices
    offsets = torch.arange(0, size, stride, device=chosen.device)
    places = ((chosen // stride * size + chosen % stride)[..., None] + offsets).view(count, -1)
    candidates = logits.flatten(1).gather(1, places) + bases.gather(1, places // size)
    best, which = candidates.topk(k)
    places = places.gather(1, which)
    return best, places // size, places % size


def top_tokens(logits: Tensor, normalizers: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The log-probabilities and the ids (N, k) of each row's k best tokens, best first."""
    k = min(k, logits.size(1))
    blocks = math.isqrt(k * logits.size(1))  # so that both sorts are of one length
    log_probs, _, tokens = top_continuations(logits[:, None], -normalizers[:, None], k, blocks)
    return log_probs, tokens


def draw(weights: Tensor) -> Tensor:
    """A column (N, 1) of each row, in proportion to its weight: a block, and then one in it."""
    blocks = weights.unflatten(1, (-1, _block(weights.size(1))))
    block = _race(blocks.sum(2))
    return block * blocks.size(2) + _race(blocks.take_along_dim(block[..., None], 1)[:, 0])


def _race(weights: Tensor) -> Tensor:
    """As `torch.multinomial` draws, but a row of zeros, which a dead beam may have, is no error."""
    return (weights / torch.empty_like(weights).exponential_()).argmax(1, keepdim=True)


def draw_from_nucleus(logits: Tensor, normalizers: Tensor, mass: float) -> Tensor:
    """A token (N, 1) from the fewest best ones whose probabilities add up to `mass`.

    Where the likely few fall short of it, a draw from all is as good if it lands inside. Only the
    rows that are then left are sorted.
    """

    def among(best: Tensor, tokens: Tensor) -> Tensor:
        return tokens.gather(1, draw(best * (best.cumsum(1) - best < mass)))

    log_probs, tokens = top_tokens(logits, normalizers, _LIKELY)
    likely, probs = log_probs.exp(), (logits - normalizers[:, None]).exp_()
    narrow = (likely.sum(1, keepdim=True) >= mass) | (likely[:, -1:] == 0)
    anywhere = draw(probs)
    inside = (probs * (probs > probs.gather(1, anywhere))).sum(1, keepdim=True) < mass
    drawn = among(likely, tokens).where(narrow, anywhere)
    left = (~(narrow | inside))[:, 0].nonzero()[:, 0]
    return drawn.index_copy_(0, left, among(*probs[left].sort(descending=True)))
