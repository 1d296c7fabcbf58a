"""A user's ops whose rules are right, or wrong, only for some operands."""

import torch
from torch.distributed.tensor import Partial, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

import shardsim.torch

R, P, S0 = Replicate(), Partial(), Shard(0)


def define(outputs, inputs, *example):
    """An op whose result is like its first argument, with one rule."""

    def decorate(kernel):
        op = torch.library.custom_op(f"demo::{kernel.__name__}", mutates_args=())(kernel)
        op.register_fake(lambda first, *_: first.new_empty(first.shape))
        overload = getattr(torch.ops.demo, kernel.__name__).default
        register_sharding(overload)(lambda *_: [([R] * len(outputs), [R] * len(inputs)), (outputs, inputs)])
        if example:
            shardsim.torch.example(overload, *example)
        return op

    return decorate


@define([P], [P, P], torch.ones(5, 4), torch.ones(5, 4))
def add_to_first(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return a + b.to(a.dtype)


@define([S0], [S0, S0], torch.ones(6, 4), torch.ones(6, 4))
def add_leading(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return a + b[: len(a)]


@define([S0], [S0], torch.ones(6, 4))
def trust_strides(x: torch.Tensor) -> torch.Tensor:
    """Its way for inputs that are not contiguous goes wrong on short ones."""
    return x.contiguous() * (2 if x.is_contiguous() or len(x) >= 6 else 3)


@define([S0, R], [S0, S0, R, S0])
def norm_backward(
    grad: torch.Tensor, x: torch.Tensor, weight: torch.Tensor, rstd: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """The weight's gradient is pending, not replicated."""
    return grad * weight * rstd, (grad * x * rstd).reshape(-1, x.shape[-1]).sum(0)


norm_backward.register_fake(lambda grad, x, weight, rstd: (torch.empty_like(x), torch.empty_like(weight)))


@define([S0], [S0, R])
def scale(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Takes any weight that broadcasts, although its rule is meant for a row."""
    return x * weight


shardsim.torch.example(scale, torch.ones(5, 6), torch.ones(6))


@define([S0], [S0, R])
def fours(x: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
    """Its rule is meant for a table of four rows, which no guess has."""
    return x + (table.sum(0) if table.shape == (4, 33) else table.view(x.shape))
