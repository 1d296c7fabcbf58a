"""bfloat16 weights, with each rank's Adam on its slice of a flat float32 copy that is gathered after the step."""

import torch
import torch.distributed as dist
from common import RANK, SIZE, batch, given
from torch import nn
from torch.nn.utils import parameters_to_vector

torch.manual_seed(1)
net = nn.Sequential(nn.Linear(8, 30), nn.ReLU(), nn.Linear(30, 5)).bfloat16()
weights = list(net.parameters())


def flat(tensors):
    vector = parameters_to_vector(tensors).detach().float()
    return nn.functional.pad(vector, (0, -len(vector) % SIZE))


master = flat(weights).chunk(SIZE)[RANK].clone().requires_grad_()
optimizer = torch.optim.Adam([master], lr=2e-2)
for step in range(4):
    x = batch(step, 24, 8).chunk(SIZE)[RANK]
    net.zero_grad()
    (net(x.bfloat16()).float() - x[:, :5]).square().mean().backward()
    master.grad = torch.empty_like(master)
    dist.reduce_scatter_tensor(master.grad, flat([weight.grad for weight in weights]) / SIZE)
    optimizer.step()
    slices = [torch.empty_like(master) for _ in range(SIZE)]
    dist.all_gather(slices, master.detach())
    if given("gathered-backwards"):
        slices.reverse()
    for weight, values in zip(weights, torch.cat(slices).split([w.numel() for w in weights] + [-425 % SIZE])):
        weight.data.copy_(values.view_as(weight))
