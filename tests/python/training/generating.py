"""Greedy decoding with a head that is cut by its inputs: a prompt, then one token at a time."""

import torch
import torch.distributed as dist
from common import RANK, SIZE, batch, given
from torch import nn


class Head(nn.Linear):
    def forward(self, x):
        own = nn.functional.linear(x.chunk(SIZE, -1)[RANK], self.weight.chunk(SIZE, 1)[RANK])
        own += self.bias * (RANK == 0 or given("bias-on-every-rank"))
        dist.all_reduce(own)
        return own


torch.manual_seed(0)
net = nn.Sequential()
net.table, net.head = nn.Embedding(20, 8), Head(8, 20)
tokens = batch(0, 2, 5, 20).argmax(-1)
with torch.no_grad():
    for step in range(3):
        net(tokens)
        tokens = batch(step + 1, 2, 1, 20).argmax(-1)
