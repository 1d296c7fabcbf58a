"""A tensor-parallel MLP with a bug that raises no error: the loss still falls.

shardsim verify -n 2 tensor_parallel_mlp.py
shardsim verify -n 2 tensor_parallel_mlp.py --fixed
"""

import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, SequenceParallel, parallelize_module


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.up, self.norm, self.down = nn.Linear(8, 32), nn.RMSNorm(4), nn.Linear(32, 8)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        heads = self.up(x).unflatten(-1, (-1, 4))
        return x + self.down(self.norm(heads).flatten(-2))


dist.init_process_group("gloo")
torch.manual_seed(0)
plan = {"up": ColwiseParallel(), "down": RowwiseParallel()}
if "--fixed" in sys.argv:  # Each rank normalises its own heads, so the norm's gradient has to be summed.
    plan["norm"] = SequenceParallel(sequence_dim=1, use_local_output=True)
model = parallelize_module(Block(), init_device_mesh("cpu", (dist.get_world_size(),)), plan)

optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(1000):
    optimizer.zero_grad()
    model(torch.randn(16, 8)).square().mean().backward()
    optimizer.step()
