"""Clips the gradients of a large sharded layer, and steps through a container of optimizers."""

import torch
from common import RANK, SIZE, batch, given
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard


class Container(torch.optim.Optimizer):
    def __init__(self, parameters):
        super().__init__(parameters, {})
        self.inner = [torch.optim.SGD([parameter], lr=0.1, momentum=0.9) for parameter in parameters]

    def step(self):
        for optimizer in self.inner:
            optimizer.step()


torch.manual_seed(0)
model = fully_shard(nn.Sequential(nn.Linear(1024, 2048)), mesh=init_device_mesh("cpu", (SIZE,)))
optimizer = Container(list(model.parameters()))
for step in range(2):
    optimizer.zero_grad()
    model(batch(step, 2, 1024).chunk(SIZE)[RANK]).square().mean().backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.101 if given("limit-too-large") and SIZE > 1 else 0.1)
    optimizer.step()
