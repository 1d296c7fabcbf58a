"""Trains a Llama of 20 million parameters for three steps, with tensor parallelism over all ranks."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

WORDS, WIDTH, INNER, HEAD, LAYERS, BATCH, LENGTH = 7000, 512, 1408, 64, 4, 4, 128


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first_norm, self.second_norm = nn.RMSNorm(WIDTH), nn.RMSNorm(WIDTH)
        self.query, self.key, self.value, self.merge = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(4))
        self.gate, self.up = (nn.Linear(WIDTH, INNER, bias=False) for _ in range(2))
        self.down = nn.Linear(INNER, WIDTH, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        normed = self.first_norm(x)
        heads = (f(normed).view(BATCH, LENGTH, -1, HEAD).transpose(1, 2) for f in (self.query, self.key, self.value))
        x = x + self.merge(F.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2))
        normed = self.second_norm(x)
        return x + self.down(F.silu(self.gate(normed)) * self.up(normed))


dist.init_process_group("gloo")
torch.manual_seed(0)
layers = [Layer() for _ in range(LAYERS)]
model = nn.Sequential(nn.Embedding(WORDS, WIDTH), *layers, nn.RMSNorm(WIDTH), nn.Linear(WIDTH, WORDS, bias=False))
batches = torch.randint(WORDS, (3, BATCH, LENGTH + 1))
if dist.get_world_size() > 1:
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    plan = {name: ColwiseParallel() for name in ("query", "key", "value", "gate", "up")}
    for layer in layers:
        parallelize_module(layer, mesh, plan | {"merge": RowwiseParallel(), "down": RowwiseParallel()})
    parallelize_module(model[0], mesh, RowwiseParallel(input_layouts=Replicate()))
    parallelize_module(model[-1], mesh, ColwiseParallel(output_layouts=Replicate()))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch in batches:
    optimizer.zero_grad()
    F.cross_entropy(model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten()).backward()
    optimizer.step()
dist.destroy_process_group()
