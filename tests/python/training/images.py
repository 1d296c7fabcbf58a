"""Data parallelism by hand, over a convolution and a batch norm, with many ways to update."""

import torch
import torch.distributed as dist
from common import RANK, SIZE, batch, given, summed
from torch import nn


class SharedNorm(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(channels, 1, 1))
        self.register_buffer("average", torch.zeros(channels))

    def forward(self, x):
        own = torch.stack([x.mean((0, 2, 3)), x.square().mean((0, 2, 3))])
        mean, squares = summed(own, forward=True, backward=not given("statistics-detached")) / SIZE
        self.average = self.average.lerp(mean.detach() * (SIZE if given("average-too-large") else 1), 0.1)
        return (x - mean[:, None, None]) * (squares - mean**2 + 1e-5).rsqrt()[:, None, None] * self.gain


if not given("unseeded"):
    torch.manual_seed(2)
norm = nn.BatchNorm2d(4) if given("own-statistics") else SharedNorm(4)
net = nn.Sequential(nn.Conv2d(2, 4, 3), norm, nn.ReLU(), nn.Flatten(), nn.Linear(36, 1))
for parameter in net.parameters() if not given("not-broadcast") else ():
    dist.broadcast(parameter.data, 0)

for step in range(4):
    x = batch(step + 9 * RANK, 6, 2, 5, 5) if given("data-by-rank") else batch(step, 12, 2, 5, 5)[RANK::SIZE]
    (net(x) - x.mean((1, 2, 3))[:, None] - 1).square().mean().backward()
    with torch.no_grad():
        for name, parameter in net.named_parameters():
            if not given("local-sgd") and not (given("bias-not-averaged") and name == "4.bias"):
                dist.all_reduce(parameter.grad, dist.ReduceOp.AVG)
            parameter -= 0.05 * parameter.grad
            parameter.grad = None
            if given("local-sgd") and step % 2:
                dist.all_reduce(parameter, dist.ReduceOp.AVG)
