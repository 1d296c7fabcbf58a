"""A user's ops for the audit: one with sound rules, and three with a planted fault each."""

import torch
from torch.distributed.tensor import Partial, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

import shardsim.torch

print("what an imported file prints must stay out of the JSON rows")


@torch.library.custom_op("demo::gate", mutates_args=())
def gate(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return a.relu() * b


@torch.library.custom_op("demo::leaky_gate", mutates_args=())
def leaky_gate(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.leaky_relu(a) * b


@torch.library.custom_op("demo::shift", mutates_args=())
def shift(x: torch.Tensor, by: float) -> torch.Tensor:
    return x + by


@torch.library.custom_op("demo::triples", mutates_args=())
def triples(x: torch.Tensor) -> torch.Tensor:
    if x.shape[-1] != 33:
        raise ValueError("the last dim must have 33 elements")
    return x.cumsum(0)


for op in (gate, leaky_gate, shift, triples):
    op.register_fake(lambda first, *_: torch.empty_like(first))


@register_sharding(torch.ops.demo.gate.default)
def _(a, b):
    same = [([Shard(dim)], [Shard(dim)] * 2) for dim in range(a.ndim) if a.shape == b.shape]
    return [([Replicate()], [Replicate()] * 2), ([Partial()], [Replicate(), Partial()]), *same]


@register_sharding(torch.ops.demo.leaky_gate.default)
def _(a, b):
    return [([Replicate()], [Replicate()] * 2), ([Partial()], [Partial(), Replicate()])]


# Each answer is right, but register_sharding keeps floats out of the cache key.
@register_sharding(torch.ops.demo.shift.default)
def _(x, by):
    return [([Replicate()], [Replicate(), None])] + ([([Partial()], [Partial(), None])] if by == 0 else [])


@register_sharding(torch.ops.demo.triples.default)
def _(x):
    return [([Replicate()], [Replicate()]), ([Shard(0)], [Shard(0)])]


shardsim.torch.example(torch.ops.demo.triples.default, torch.ones(4, 33))
