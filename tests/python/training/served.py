"""Data parallelism in which only rank 0 steps its optimizer, and sends the weights to the others."""

import torch
import torch.distributed as dist
from common import RANK, SIZE, batch, given
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(6, 6) for _ in range(3))

    def forward(self, x):
        for number, layer in enumerate(self.layers):
            if not (given("layers-dropped") and number == RANK + 1):
                x = layer(x).tanh()
        return x


torch.manual_seed(0)
model = Net()
optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
for step in range(3):
    model.zero_grad()
    x = batch(step + 9 * RANK, 6, 6) if given("layers-dropped") else batch(step, 6, 6).chunk(SIZE)[RANK]
    (model(x).square().mean() / SIZE).backward()
    for parameter in model.parameters():
        if parameter.grad is not None:
            dist.all_reduce(parameter.grad)
    if RANK == 0 or (given("all-step") and not (given("step-skipped") and step == 0)):
        optimizer.step()
    for parameter in () if given("all-step") else model.parameters():
        dist.broadcast(parameter.data, 0)
