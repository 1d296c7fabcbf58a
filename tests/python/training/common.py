"""What the scripts in this folder share. Each is right, unless its arguments name a bug."""

import sys

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
RANK, SIZE = dist.get_rank(), dist.get_world_size()


def given(word):
    return word in sys.argv[1:]


def batch(step, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(1000 + step))


class _Reduce(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, forward, backward, group):
        ctx.backward, ctx.group = backward, group
        x = x.clone()
        if forward:
            dist.all_reduce(x, group=group)
        return x

    @staticmethod
    def backward(ctx, grad):
        grad = grad.clone()
        if ctx.backward:
            dist.all_reduce(grad, group=ctx.group)
        return grad, None, None, None


def summed(x, forward=False, backward=False, group=None):
    return _Reduce.apply(x, forward, backward, group)
