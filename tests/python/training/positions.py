"""A sequence cut over the ranks, whose model first looks up positions that it makes itself."""

import torch
from common import RANK, SIZE, batch, given
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.where, self.mix = nn.Embedding(8, 6), nn.Linear(6, 6)

    def forward(self, x, count):
        if given("batch-by-rank"):
            return self.mix(x[RANK]) + self.where.weight[0]
        first = 0 if given("not-offset") else RANK * len(x)
        return self.mix(self.where(first + torch.arange(len(x))) + x) / count


torch.manual_seed(0)
net = nn.parallel.DistributedDataParallel(Net())
optimizer = torch.optim.SGD(net.parameters(), 0.1)
for step in range(4):
    x = batch(step, 4, 8, 6) if given("batch-by-rank") else batch(step, 8, 6).chunk(SIZE)[RANK]
    optimizer.zero_grad()
    net(x, torch.tensor(len(x) if given("own-count") else 8)).square().mean().backward()
    optimizer.step()
