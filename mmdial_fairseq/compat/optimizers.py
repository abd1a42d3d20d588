"""Stepping fairseq's optimizers: Adam on torch's fused kernel, and `--amp` with one unscaling."""

import math
from typing import Any

import torch
from fairseq.optim.adam import Adam
from fairseq.optim.amp_optimizer import AMPOptimizer
from torch.optim.adamw import adamw


def step(optimizer: Any) -> None:
    fuse_adam(optimizer)
    if isinstance(optimizer, AMPOptimizer):
        # Its own step gives the scaler a wrapper of the optimizer whose gradients it has unscaled.
        # The scaler takes that for a second optimizer, and unscales them again.
        optimizer.scaler.step(optimizer.optimizer)
        optimizer.scaler.update()
    else:
        optimizer.step()


def fuse_adam(optimizer: Any) -> None:
    """Give fairseq's Adam torch's fused kernel. The update and the saved state stay the same."""
    inner = optimizer.optimizer
    if type(inner) is Adam and all(p.dtype == torch.float32 for p in optimizer.params):
        inner.__class__ = _FusedAdam


class _FusedAdam(Adam):
    @torch.no_grad()
    def step(self, closure: None = None) -> None:
        for group in self.param_groups:
            by_step: dict[int, list[torch.Tensor]] = {}
            for p in group["params"]:
                if p.grad is not None:
                    state = self.state[p]
                    if not state:
                        state.update(step=0, exp_avg=torch.zeros_like(p))
                        state.update(exp_avg_sq=torch.zeros_like(p))
                    state["step"] += 1
                    by_step.setdefault(int(state["step"]), []).append(p)
            beta1, beta2 = group["betas"]
            for step, params in by_step.items():
                adamw(
                    params,
                    [p.grad.contiguous() for p in params if p.grad is not None],
                    [self.state[p]["exp_avg"] for p in params],
                    [self.state[p]["exp_avg_sq"] for p in params],
                    [],
                    list(torch.full((len(params),), step - 1.0, device=params[0].device)),
                    fused=True,
                    lr=group["lr"],
                    beta1=beta1,
                    beta2=beta2,
                    weight_decay=group["weight_decay"],
                    # fairseq adds eps before the bias correction, and torch after it.
                    eps=group["eps"] / math.sqrt(1 - beta2**step),
                    amsgrad=False,
                    maximize=False,
                )
