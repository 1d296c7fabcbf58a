"""A pipeline of an embedding and the head that is tied to it. Each stage numbers its layer 0."""

import torch
import torch.distributed as dist
from common import RANK, SIZE, batch, given
from torch import nn

torch.manual_seed(0)
layers = [nn.Embedding(10, 8), nn.Linear(8, 10, bias=False)]
layers[1].weight = table = layers[0].weight
net = nn.Sequential(*(layers if SIZE == 1 else layers[RANK : RANK + 1]))
optimizer = torch.optim.SGD(net.parameters(), 0.1)
for step in range(4):
    tokens = batch(step, 12, 10).argmax(1)
    optimizer.zero_grad()
    if SIZE == 1:
        nn.functional.cross_entropy(net(tokens), tokens.roll(1)).backward()
    elif RANK == 0:
        hidden, gradient = net(tokens), torch.empty(12, 8)
        dist.send(hidden.detach(), 1)
        dist.recv(gradient, 1)
        hidden.backward(gradient)
    else:
        hidden = torch.empty(12, 8)
        dist.recv(hidden, 0)
        nn.functional.cross_entropy(net(hidden.requires_grad_()), tokens.roll(1)).backward()
        dist.send(hidden.grad, 0)
    if not given("not-summed"):
        dist.all_reduce(table.grad)
    optimizer.step()
