"""Data parallelism in which each sample's gradient is clipped, under `torch.func`."""

import torch
import torch.distributed as dist
from common import RANK, SIZE, batch, given
from torch.func import functional_call, grad, vmap

torch.manual_seed(0)
net = torch.nn.Linear(6, 3)
optimizer = torch.optim.SGD(net.parameters(), 0.1)
gradients_of = vmap(grad(lambda weights, x: functional_call(net, weights, x).square().sum()), (None, 0))
for step in range(4):
    gradients = gradients_of(net.state_dict(), batch(step, 8, 6)[RANK::SIZE])
    for name, parameter in net.named_parameters():
        parameter.grad = gradients[name].clamp(-1, 1).mean(0)
        if not given("not-averaged"):
            dist.all_reduce(parameter.grad, dist.ReduceOp.AVG)
    optimizer.step()
